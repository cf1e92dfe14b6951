"""What the operator says: rulings, assets and addresses, and the audit log that records them."""

import json
import signal
from pathlib import Path

import pytest

from tests.support import eventually, wire
from tests.support.inbox import Listener, paid_in, pull, push, queued, receiving, sql, verdicts
from tests.support.terminal import on_terminal
from tests.support.wire import WALLET, activity, sample

KEY = f"ethereum-mainnet:{WALLET}:act_1"
CUSTOMER, TRON = "0x" + "33" * 20, "TD5gsCwxykWsLN9aPrq2TAfNjByuZKYp4E"


@pytest.fixture
def deposit(wsctl, store):
    receiving(wsctl, "walletshield", *store)
    wsctl("forwards enable http://127.0.0.1:9/ --since 2020-01-01")
    push(wsctl, "walletshield", activity("finalized"))


def test_a_hold_and_its_release_are_on_record(wsctl, deposit):
    wsctl("transfers hold act_1", status=2)
    wsctl("transfers release act_1 --yes", status=2)
    wsctl("transfers hold act_1 --reason review --dry-run")
    assert wsctl.json("transfers hold --reason review", KEY, env={"WSCTL_ACTOR": "night shift"})["why_not"] == "held"
    assert (verdicts(wsctl), queued(wsctl)) == ({"act_1": "held manual"}, ["held"])
    wsctl("transfers release --reason cleared --yes", KEY)
    assert (verdicts(wsctl), queued(wsctl)) == ({"act_1": "creditable"}, ["held", "released+", "final+"])
    rulings = wsctl.json("transfers show", KEY)["rulings"]
    assert [(r["action"], r["reason"]) for r in rulings] == [("hold", "review"), ("release", "cleared")]
    assert rulings[0]["actor"] == "night shift" and "@" in rulings[1]["actor"]
    assert "night shift" in wsctl("transfers show act_1").out
    log = wsctl.json("audit list --target", KEY)
    assert [(e["action"], e["target"], e["reason"]) for e in log] == [
        ("transfers.release", "act_1", "cleared"),
        ("transfers.hold", "act_1", "review"),
    ]
    assert wsctl.json("audit list --until 1h") == []


def test_a_rejection_asks_is_final_and_ends_every_alarm(wsctl, deposit):
    push(wsctl, "walletshield", activity("detected", 2), activity("detected", 2, block_number=1))
    assert wsctl.error("transfers reject act_1 --reason fraud", status=2)["code"] == "confirmation_required"
    for name in ("act_1", "act_2"):
        wsctl("transfers reject --reason fraud --yes", name)
    push(wsctl, "walletshield", activity("finalized", subscription_id="later"))
    assert verdicts(wsctl) == {"act_1": "rejected, rejected", "act_2": "not_final"}
    assert (wsctl.json("transfers totals"), queued(wsctl)) == ([], ["held", "rejected", "rejected"])
    assert wsctl.error("transfers release act_1 --yes", status=2)["code"] == "rejected"
    rows = {row["check"]: row["status"] for row in wsctl.json("status", status=None)}
    assert rows["holds"] == rows["stuck transfers"] == "pass"


def test_a_release_does_not_lift_a_hold_that_came_while_it_was_asking(wsctl):
    receiving(wsctl, "walletshield")
    push(wsctl, "walletshield", activity("finalized", token_contract=CUSTOMER))

    def hold_and_agree():
        wsctl("transfers hold act_1 --reason meanwhile")
        return "y"

    status, screen = on_terminal(wsctl, "transfers release act_1", answers=[("[y/N]", hold_and_agree)])
    assert status == 2 and "changed meanwhile" in screen
    assert verdicts(wsctl) == {"act_1": "held wrong_token manual"}


def test_a_change_of_asset_decides_again_all_but_its_credits(wsctl, deposit):
    assert wsctl.json("assets set ETHEREUM-mainnet usdt --min-amount 20")["transfers_changed"] == 0
    assert (verdicts(wsctl), queued(wsctl)) == ({"act_1": "creditable"}, ["final+"])
    wsctl("transfers restate act_1 --yes")
    assert (verdicts(wsctl), queued(wsctl)) == ({"act_1": "dust"}, ["final"])
    changed = wsctl.json("assets set ethereum-mainnet USDT --contract", CUSTOMER)
    assert (changed["min_amount"], changed["decimals"], changed["built_in"]) == ("20", 6, True)
    assert wsctl.json("assets set ethereum-mainnet USDT --min-amount 0")["transfers_changed"] == 1
    assert verdicts(wsctl) == {"act_1": "held wrong_token"}
    wsctl("assets remove ethereum-mainnet USDT --yes")
    assert (verdicts(wsctl), len(wsctl.json("assets list"))) == ({"act_1": "awaiting_chain"}, 6)
    wsctl("assets set ethereum-mainnet USDT --trust-provider")
    assert verdicts(wsctl) == {"act_1": "creditable"}


def test_the_app_hears_that_a_credit_is_taken_back_while_its_deposit_waits(wsctl, store):
    receiving(wsctl, "waas", *store)
    wsctl("forwards enable http://127.0.0.1:9/ --since 2020-01-01")
    push(wsctl, "waas", wire.transaction("COMPLETED", **wire.PAID))
    wsctl("assets remove * USDT --yes")
    push(wsctl, "waas", wire.transaction("COMPLETED", "evt-2", id="tx-2", **wire.PAID))
    assert queued(wsctl) == ["final+"]
    wsctl("transfers restate tx-1 --yes")
    assert verdicts(wsctl) == dict.fromkeys(("tx-1", "tx-2"), "awaiting_chain")
    told = [message["raw"]["data"] for message in wsctl.json("forwards list") if message["state"] != "superseded"]
    assert [(data["id"], data["why_not"]) for data in told] == [("tx-1", "awaiting_chain")]


@pytest.mark.parametrize(
    "line",
    [
        "assets set bsc-mainnet USDT",
        "assets set * USDT --min-amount 20",
        "assets set bsc-mainnet USDT --decimals 6",
        "assets set bsc USDT --decimals 6",
        "assets set bsc-mainnet USTD --decimals 6",
        "assets set bsc-mainnet USDT --min-amount 1,5",
        "assets set bsc-mainnet USDT --min-amount -1",
        f"assets set bsc-mainnet USDT --contract {TRON}",
        "assets set bsc-mainnet USDT --chain 'a b'",
        "assets remove bsc-mainnet USDT --yes",
        f"addresses set {WALLET[:-1]} --chain polygon",
        f"addresses set {TRON.lower()} --chain tron-mainnet",
        f"addresses set {WALLET} --chain tron-mainnet",
        f"addresses set 0x{'aB' * 20} --chain bsc-mainnet",
        "addresses set 2.22E+47 --chain other",
        f"addresses remove {WALLET} --yes",
    ],
)
def test_a_mistyped_asset_or_address_changes_nothing(wsctl, line):
    receiving(wsctl, "walletshield", trusting=False)
    before = wsctl.json("audit list")
    wsctl(line, status=2)
    assert wsctl.json("audit list") == before


def test_pqpas_numbers_get_their_names_and_its_deposits_a_reference(wsctl, store):
    receiving(wsctl, "pqpa", *store, trusting=False)
    push(wsctl, "pqpa", sample("pqpa", "recharge", address="0x" + "AB" * 20))
    wsctl("addresses set --chain bsc-mainnet --reference customer-7", "0x" + "ab" * 20)
    wsctl("assets set chain:11 token:50 --chain bsc-mainnet --symbol USDT --decimals 18 --trust-provider")
    [found] = wsctl.json("transfers list --reference customer-7")
    assert (found["chain"], found["symbol"], found["amount_raw"]) == ("bsc-mainnet", "USDT", "1" + "0" * 20)
    wsctl("assets set chain:11 token:50 --testnet")
    wsctl("addresses remove --yes", "0x" + "AB" * 20)
    assert [(t["why_not"], t["reference"]) for t in wsctl.json("transfers list")] == [(None, "customer-7")]
    wsctl("transfers restate --yes", found["id"])
    assert [t["why_not"] for t in wsctl.json("transfers list")] == ["testnet"]


def test_an_address_that_becomes_ours_later_holds_no_earlier_deposit(wsctl, deposit):
    wsctl("addresses set --chain ethereum-mainnet", CUSTOMER)
    pull(wsctl, activity("finalized", 2))
    assert verdicts(wsctl) == {"act_1": "creditable", "act_2": "held own_sender"}
    wsctl("addresses remove --yes", CUSTOMER)
    assert paid_in(wsctl) == 25
    assert [(a["address"], a["source"]) for a in wsctl.json("addresses list --watched")] == [(WALLET, "watched")]


def test_a_sheet_of_addresses_is_taken_whole_or_not_at_all(wsctl, deposit):
    sheet = f"\ufeffWallets\r\n\r\nNetwork;Address;Reference;Role\r\nETHEREUM-MAINNET;{WALLET};;Treasury\r\n;;;\r\n"
    sheet += f"ethereum-mainnet;{CUSTOMER};hot\r\ntron-mainnet; {TRON} ;订单 7;\r\n"
    Path("book.csv").write_text(
        sheet + f"tron-mainnet;{TRON};other\r\nbsc-mainnet;{WALLET};;boss\r\n", "utf-8", newline=""
    )
    refused = wsctl.error("addresses import book.csv", status=2)["message"]
    assert "line 8" in refused and "line 9" in refused and wsctl.json("addresses list") == []
    Path("book.csv").write_text(sheet, "utf-8", newline="")
    assert wsctl.json("addresses import book.csv") == {"added": 3, "changed": 0, "unchanged": 0, "transfers_changed": 0}
    assert verdicts(wsctl) == {"act_1": "creditable"}
    wsctl("transfers restate act_1 --yes")
    assert verdicts(wsctl) == {"act_1": "internal"}
    Path("book.csv").write_text(sheet.replace("hot", "cold"), "utf-8", newline="")
    wsctl("addresses import book.csv", status=2)
    assert wsctl.json("addresses import book.csv --yes")["changed"] == 1
    assert [a["reference"] for a in wsctl.json("addresses list")] == [None, "cold", "订单 7"]


@pytest.mark.parametrize("finisher", ["the next command", "listen"])
def test_a_change_that_is_killed_halfway_is_finished_before_anything_is_forwarded(wsctl, app, finisher):
    receiving(wsctl, "walletshield")
    wsctl("forwards enable --since 2020-01-01", app.url)
    pull(wsctl, *(activity("finalized", n, client_reference=None) for n in range(4000)))
    child = wsctl.start("addresses set --chain ethereum-mainnet --reference ann", WALLET)
    eventually(lambda: sql(wsctl, "walletshield", "SELECT 1 FROM undecided LIMIT 1"))
    child.send_signal(signal.SIGKILL)
    child.wait()
    if finisher == "listen":
        Listener(wsctl)
        eventually(lambda: app.requests)
        assert {json.loads(request.body)["data"]["reference"] for request in app.requests} == {"ann"}
    wsctl("transfers list")
    assert sql(wsctl, "walletshield", "SELECT reference, count(*) FROM transfers GROUP BY 1") == [("ann", 4000)]


def test_every_change_is_in_the_audit_log_and_no_secret_is(wsctl, sandbox, app):
    sandbox.add_profile(wsctl, "walletshield", trusting=False)
    endpoint = wsctl.json("webhooks register --url", app.url)["id"]
    for line in (
        f"webhooks rotate-secret {endpoint} --yes",
        "profile set credit-confirmed=true --callback-path /token-in-a-path",
        "assets set bsc-mainnet USDT --min-amount 1 --reason spam",
        f"addresses set {WALLET} --chain bsc-mainnet",
        "events sync",
        "cursors reset --yes",
        f"forwards enable {app.url}/token-in-a-path",
        "forwards rotate-secret",
        "forwards disable --yes",
        "keys remove api-key --yes",
    ):
        wsctl(line)
    log = wsctl.json("audit list")[::-1]
    assert " ".join(entry["action"] for entry in log) == (
        "profile.add keys.set keys.set keys.set keys.set profile.set profile.set assets.set addresses.set "
        "cursors.reset keys.set forwards.enable forwards.rotate_secret forwards.disable keys.remove"
    )
    assert (log[7]["target"], log[7]["reason"], log[7]["detail"]) == ("bsc-mainnet USDT", "spam", "min_amount=1")
    stored = str(sql(wsctl, "walletshield", "SELECT * FROM audit"))
    assert "token-in-a-path" not in stored and "whsec_" not in stored and wire.KEYS["walletshield"] not in stored
