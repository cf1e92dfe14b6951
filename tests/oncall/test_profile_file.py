"""`profile apply` and `profile dump`."""

import tomllib
from pathlib import Path

import pytest

from tests.support import wire
from tests.support.accounts import API_KEYS
from tests.support.inbox import receiving

GOOD = """# Production
[profiles.shop]
provider = "walletshield"
webhook-url = "http://127.0.0.1:9/hook"
app-url = "http://127.0.0.1:9/app"
settings.base-url = { env = "URL" }
settings.credit-confirmed = true
secrets.api-key = { file = "api-key.txt" }

[[profiles.shop.nodes]]
chain = "bsc-mainnet"
url = { env = "NODE" }

[[profiles.shop.assets]]
network = "bsc-mainnet"
asset = "USDT"
min-amount = 0.5
trust-provider = true

[[profiles.shop.subscriptions]]
network = "bsc-mainnet"
address = "0x2222222222222222222222222222222222222222"
reference = "爱丽丝"
"""


@pytest.fixture
def apply(wsctl, sandbox, monkeypatch):
    monkeypatch.setenv("URL", f"{sandbox.url}/walletshield")
    monkeypatch.setenv("NODE", f"{sandbox.url}/nodes/bsc-mainnet")
    Path("config").mkdir()
    Path("config/api-key.txt").write_text(API_KEYS["walletshield"] + "\n")

    def run(text, *options, **settings):
        Path("config/wsctl.toml").write_bytes(text.encode())
        return wsctl("profile apply config/wsctl.toml -o json", *options, **settings)

    return run


def actions(result):
    return [change["action"] for change in result.json]


def test_it_plans_asks_applies_and_then_has_nothing_to_do(wsctl, apply):
    plan = actions(apply(GOOD, "--dry-run", "--exit-code", status=1))
    assert {"profile.add", "chain.add", "assets.set", "webhooks.register", "subscriptions.create"} < {*plan}
    assert apply(GOOD, status=2).error["code"] == "confirmation_required" and wsctl.json("profile list") == []
    assert actions(apply(GOOD, "--yes")) == plan
    assert [watch["reference"] for watch in wsctl.json("walletshield subscriptions list")] == ["爱丽丝"]
    entries = wsctl.json("audit list")
    assert (
        apply("\ufeff" + GOOD.replace("\n", "\r\n"), "--exit-code").json == [] and wsctl.json("audit list") == entries
    )


def test_a_change_shows_its_old_value_and_nothing_left_out_is_removed(wsctl, apply, sandbox):
    apply(GOOD, "--yes")
    wsctl("chain add bsc-mainnet --also", stdin=f"{sandbox.url}/nodes/bsc-mainnet?second")
    only_the_asset = (
        GOOD.partition("webhook-url")[0] + GOOD[GOOD.index("[[profiles.shop.nodes") :].partition("trust")[0]
    )
    [change] = apply(only_the_asset.replace("0.5", '"2"'), "--yes").json
    assert (change["target"], change["detail"]) == ("bsc-mainnet USDT", "min_amount=2 (was 0.5)")
    assert wsctl.json("chain list")[0]["nodes"] == 2 and wsctl.json("profile show")["options"]
    assert "forward-secret" in [key["name"] for key in wsctl.json("keys list")]


def test_a_dump_has_no_secret_and_applies_without_them(wsctl, apply, monkeypatch):
    apply(GOOD, "--yes")
    receiving(wsctl, "waas", name="by.hand")
    wsctl("keys set api-key", stdin="a-secret-typed-by-hand")
    wsctl("forwards enable http://127.0.0.1:9/?token=in-the-query")
    dump = wsctl("profile dump --all").out
    assert not any(
        secret in dump for secret in ("a-secret", "in-the-query", "whsec", "/nodes/", API_KEYS["walletshield"])
    )
    assert tomllib.loads(dump)["profiles"]["by.hand"]["secrets"] == {"api-key": {"env": "BY_HAND_API_KEY"}}
    monkeypatch.delenv("NODE")
    result = apply(dump, "--dry-run", "--exit-code")
    assert result.json == [] and "the variable NODE is not set" in result.err


@pytest.mark.parametrize(
    ("old", "new", "line", "says"),
    [
        ('"walletshield"', '"stripe"', 3, "The provider is one of"),
        ("webhook-url", "webhook_url", 4, "unknown field"),
        ('"http://127.0.0.1:9/app"', '"127.0.0.1/app"', 5, "must start with"),
        ("credit-confirmed", "credit-pending", 7, "has no setting"),
        ('{ file = "api-key.txt" }', '"ws_typed_in_here"', 8, "Never write a secret"),
        ("api-key.txt", "lost.txt", 8, "lost.txt does not exist"),
        ('{ env = "NODE" }', '"https://node.invalid/ws_typed_in_here"', 12, "Never write a secret"),
        ('chain = "bsc-mainnet"', 'chain = "ethereum-mainnet"', 10, "another chain"),
        ("min-amount = 0.5", "decimals = 6", 14, "has 18 decimals"),
        ("min-amount = 0.5", 'decimals = "six"', 17, "Expected `int"),
        ("2222222222222222222222222222222222222222", "22", 20, "is not an address"),
        ('reference = "', "reference = ", 23, "not TOML"),
    ],
)
def test_the_whole_file_is_checked_first_and_an_error_names_its_line(wsctl, apply, old, new, line, says):
    other = '\n[profiles.a]\nprovider = "pqpa"\n'
    result = apply(GOOD.replace(old, new) + other, "--yes", status=None)
    assert result.status in (2, 4) and f"line {line}" in result.error["message"] and says in result.err
    assert wsctl.json("profile list") == [] and "ws_typed_in_here" not in result.err


def test_a_profile_of_another_provider_is_not_taken_over(wsctl, apply):
    receiving(wsctl, "pqpa", name="shop")
    assert "is for PQPA" in apply(GOOD, "--yes", status=2).error["message"]


def test_a_command_that_changes_nothing_says_so_and_logs_nothing(wsctl, apply, sandbox):
    apply(GOOD, "--yes")
    commands = {
        "keys set api-key": API_KEYS["walletshield"],
        "chain add bsc-mainnet": f"{sandbox.url}/nodes/bsc-mainnet",
        **dict.fromkeys(("assets set bsc-mainnet USDT --min-amount 3", "profile set credit-confirmed=false"), ""),
        **dict.fromkeys(
            ("forwards enable http://127.0.0.1:9/b", f"addresses set {wire.WALLET} --chain bsc-mainnet"), ""
        ),
        "profile use shop": "",
    }
    first = [wsctl(command, stdin=stdin).out for command, stdin in commands.items()]
    assert [out.startswith("Changed nothing") for out in first] == [True, False, False, False, False, False, True]
    entries = wsctl.json("audit list")
    assert all(wsctl(command, stdin=stdin).out.startswith("Changed nothing") for command, stdin in commands.items())
    assert wsctl.json("audit list") == entries and "false (was true)" in [entry["detail"] for entry in entries]
