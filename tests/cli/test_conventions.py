import csv
import io
import json
import re
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from tests.support import DATA, wire
from tests.support.inbox import push, receiving, subscribed
from tests.support.terminal import on_terminal
from wsctl import __version__
from wsctl.cli.table import Table
from wsctl.times import parse_time, rfc3339

HOSTILE = "=1+1 [bold]x[/bold] \x1b[2J \x9b \u202e"


@pytest.fixture
def dead(wsctl, sandbox, app):
    subscribed(wsctl, sandbox, app.url)
    sandbox.emit("walletshield", "deposit", count=3, dead=True)


def test_version(wsctl):
    assert wsctl("--version").out == f"wsctl {__version__}\n"


def test_every_format_holds_the_same_records(wsctl, dead):
    records = wsctl.json("deliveries list")
    assert len(records) == 3
    assert wsctl("deliveries list -o JSONL").lines == wsctl("-o jsonl deliveries list").lines == records
    rows = list(csv.DictReader(io.StringIO(wsctl("deliveries list -o csv").out)))
    assert [(row["id"], json.loads(row["raw"])) for row in rows] == [(r["id"], r["raw"]) for r in records]
    assert all(record["id"] in wsctl("deliveries list").out for record in records)


def test_an_empty_list_is_still_well_formed(wsctl, dead):
    assert wsctl.json("deliveries list --status cancelled") == []
    assert wsctl("deliveries list --status cancelled -o csv").out.startswith("id,event_id,endpoint_id,status,")


def test_limit_says_so_only_when_it_cuts(wsctl, dead):
    cut = wsctl("deliveries list --limit 2 -o json")
    assert len(cut.json) == 2 and "--limit 2" in cut.err
    assert wsctl("deliveries list --limit 3 -o json").err == ""


def test_a_providers_text_stays_text(wsctl, sandbox, app):
    sandbox.add_profile(wsctl, "waas")
    wsctl("webhooks register --url", app.url, "--description", HOSTILE)
    for output in ("table", "csv", "json", "jsonl"):
        assert not {"\x1b", "\x9b", "\u202e"} & set(wsctl("webhooks list -o", output).out)
    assert "[bold]x[/bold]" in wsctl("webhooks list").out
    assert next(csv.DictReader(io.StringIO(wsctl("webhooks list -o csv").out)))["description"].startswith("'=1+1")
    assert wsctl.json("webhooks list")[0]["description"] == HOSTILE


@pytest.mark.parametrize(
    ("line", "status", "code"),
    [
        ("nonsense", 2, "usage"),
        ("deliveries list --since yesterday", 2, "usage"),
        ("deliveries list --status lost", 2, "usage"),
        ("deliveries list --since 1h --until 2h --exit-code", 2, "usage"),
        ("deliveries list --since 1M", 2, "usage"),
        ("deliveries list --limit 99999999999999999999999", 2, "usage"),
        ("deliveries retry --error '' --yes", 2, "usage"),
        ("webhooks rotate-secret x --yes --exec ''", 2, "usage"),
        ("transfers show \udcff", 2, "usage"),
        ("deliveries list -p ''", 2, "usage"),
        ("events export --out ''", 2, "unwritable"),
        ("keys export --out home/walletshield.db", 2, "exists"),
        ("profile add WalletShield --provider pqpa", 2, "exists"),
        ("deliveries list --endpoint wh_typo --exit-code", 3, "not_found"),
        ("deliveries show dlv_none", 3, "not_found"),
        ("deliveries list -p nobody", 4, "no_profile"),
        ("deliveries list --provider waas", 4, "credentials_missing"),
        ("deliveries retry --status dead", 2, "confirmation_required"),
        ("pqpa webhooks list", 2, "unsupported"),
        ("waas webhooks rotate-secret x", 2, "unsupported"),
        ("waas deliveries list -p walletshield", 2, "usage"),
    ],
)
def test_errors_are_one_object_on_stderr(wsctl, dead, line, status, code):
    result = wsctl(line, "-o", "json", status=status)
    assert result.out == ""
    assert set(result.error) == {"code", "message", "hint", "request_id"}
    assert result.error["code"] == code


def test_a_providers_group_lists_only_what_it_has(wsctl):
    assert "rotate-secret" in wsctl("walletshield webhooks --help").out
    assert "rotate-secret" not in wsctl("waas webhooks --help").out
    assert "webhooks" not in wsctl("pqpa --help").out
    assert "console" in wsctl.error("webhooks list --provider pqpa", status=2)["hint"]


def test_a_providers_group_picks_its_profile(wsctl, sandbox, dead):
    sandbox.add_profile(wsctl, "waas")
    assert wsctl.json("waas deliveries list") == wsctl.json("deliveries -p waas list") == []
    assert "`wsctl events sync -p waas`" in wsctl.error("transfers show x -p waas", status=1)["hint"]
    assert len(wsctl.json("deliveries list")) == 3
    assert wsctl.json("deliveries list", env={"WSCTL_PROFILE": "waas"}) == []


def test_a_closed_pipe_is_silent(wsctl, sandbox, dead):
    sandbox.emit("walletshield", "deposit", count=2000, dead=True)
    child = wsctl.start("deliveries list -o jsonl")
    child.stdout.readline()
    child.stdout.close()
    assert (child.stderr.read(), child.wait()) == ("", 141)


def test_a_terminal_is_asked_first(wsctl, sandbox, dead):
    assert on_terminal(wsctl, "deliveries retry --status dead", answers=[("[y/N]", "")])[0] == 2
    assert len(wsctl.json("deliveries list --status dead")) == 3
    status, screen = on_terminal(wsctl, "deliveries retry --status dead --rate 6000", answers=[("[y/N]", "y")])
    assert status == 0 and "Retrying" in screen
    assert wsctl.json("deliveries list --status dead") == []


@pytest.mark.parametrize("columns", [30, 80, 160])
def test_a_table_fits_the_terminal_and_never_cuts_an_id(wsctl, dead, columns):
    _, screen = on_terminal(wsctl, "deliveries list", columns=columns, env={"NO_COLOR": "1"})
    assert all(delivery["id"] in screen for delivery in wsctl.json("deliveries list"))
    assert "\x1b" not in screen
    assert columns == 30 or max(map(len, screen.splitlines())) <= columns


@pytest.mark.parametrize(
    "text", ["2026-10-17", "2026-10-17T00:00:00Z", "2026-10-17t08:00+08:00", "2026-10-17 00:00", "1792195200"]
)
def test_times_without_a_zone_are_utc(text):
    assert parse_time(text) == 1792195200


@pytest.mark.parametrize("line", ["--help", f"verify --vector {DATA}/vectors/walletshield.json"])
def test_start_up_imports_nothing_heavy(line):
    program = "import sys; from wsctl.cli.main import run; run(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program, *line.split()], capture_output=True, text=True).stdout
    assert "wsctl.cli.main" in loaded
    assert not {"httpx", "aiohttp", "httptools", "rich.console", "apsw", "asyncio"} & set(loaded.split())


def test_the_demo_runs_and_leaves_nothing(wsctl, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    output = wsctl.process("demo", env={"TMPDIR": str(scratch)}).out
    assert "$ wsctl deliveries list --status DEAD" in output
    assert "3 delivered." in output and output.count("4 of 4 valid.") == 2
    assert "does not have that transaction" in output and "no provider has announced it" in output
    assert [*tmp_path.rglob("*")] == [scratch]


@pytest.mark.parametrize("columns", [80, 120])
def test_the_list_of_transfers_says_who_paid_how_much_when_and_whether_it_counts(wsctl, columns):
    receiving(wsctl, "walletshield")
    wsctl("forwards enable http://127.0.0.1:9/ --since 2020-01-01")
    paid = wire.activity("finalized", 1, client_reference="customer-42", block_time=rfc3339(int(time.time()) - 600))
    fake = wire.activity("finalized", 2, client_reference=None, token_contract="0x" + "99" * 20)
    push(wsctl, "walletshield", paid)
    _, screen = on_terminal(wsctl, "transfers list", columns=columns, env={"NO_COLOR": "1"})
    assert re.search(rf"customer-42 +{paid['amount']} +USDT +10m ago +yes", screen) and "WHY" not in screen
    push(wsctl, "walletshield", fake)
    _, screen = on_terminal(wsctl, "transfers list", columns=columns, env={"NO_COLOR": "1"})
    assert re.search(rf"no: held +{fake['to'][:10]}…", screen) and "wrong_token" in screen and "act_2" in screen
    assert max(map(len, screen.splitlines())) <= columns
    _, screen = on_terminal(wsctl, "forwards list", columns=columns, env={"NO_COLOR": "1"})
    assert re.search(r"act_2 +transfer.held +pending +\d+s ago.*act_1", screen, re.S)


def test_no_optional_column_takes_the_place_of_the_verdict():
    row = SimpleNamespace(amount="1" * 20, creditable="no: not_a_deposit", status="verified")
    table = Table("amount creditable status?", [row], 36, False, {})
    assert table.header().split() == ["AMOUNT"] and "creditable: no: not_a_deposit" in table.row(row)


def test_profile_set_alone_lists_the_settings(wsctl):
    receiving(wsctl, "walletshield")
    assert "credit-confirmed" in wsctl.json("profile set")


def test_a_change_is_one_line_that_names_the_profile(wsctl, sandbox, dead):
    endpoint = wsctl.json("webhooks list")[0]["id"]
    for line, words in {
        "keys set api-secret": "Stored the api-secret",
        "keys remove api-secret --dry-run": "Would have deleted the api-secret",
        "profile set credit-confirmed=true": "Set credit-confirmed",
        "profile set credit-confirmed=": "Removed credit-confirmed",
        "forwards disable --yes": "it was not enabled",
        "assets set bsc-mainnet USDT --min-amount 1": "Set USDT on bsc-mainnet",
        f"addresses set {wire.WALLET} --chain bsc-mainnet": wire.WALLET,
        f"webhooks pause {endpoint}": f"Paused {endpoint}",
        "forwards enable http://127.0.0.1:9/": "Enabled forwarding",
        "events sync": "3 read, 3 new",
    }.items():
        [said] = wsctl(line, stdin="some secret").out.splitlines()
        assert words in said and "profile walletshield" in said
