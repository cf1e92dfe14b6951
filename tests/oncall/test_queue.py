"""Finding a payment, and ruling on many."""

import re
from typing import get_args

import pytest

from tests.support import ROOT, wire
from tests.support.inbox import give_example_key, push, receiving, subscribed, verdicts
from tests.support.wire import activity
from wsctl.checks import holds
from wsctl.cli.transfers import HoldCode

FAKE = {"token_contract": "0x" + "fa" * 20}
ELSEWHERE = {"to": "0x" + "33" * 20}
HASHES = ["0xabcdef" + "1" * 52 + "123456", "0xabcdef" + "2" * 52 + "654321"]


def rows(wsctl, name, *options):
    return [row for row in wsctl.json("status", *options, status=None) if row["check"] == name]


@pytest.fixture
def held(wsctl, store):
    """Three in a wrong token, one that went elsewhere, one with both faults, and a credit."""
    receiving(wsctl, "walletshield", *store)
    faults = [FAKE, FAKE, FAKE, ELSEWHERE, FAKE | ELSEWHERE, {}]
    push(wsctl, "walletshield", *(activity("finalized", number, **fault) for number, fault in enumerate(faults)))


def test_status_counts_holds_by_cause_with_sums_and_cures(wsctl, held):
    first, *others = rows(wsctl, "holds")
    assert (first["cause"], first["at_stake"], len(first["items"])) == ("wrong_token", "37.5", 3)
    assert "3 transfers, 37.5 USDT" in first["detail"] and "assets set ethereum-mainnet USDT --contract" in first["fix"]
    assert {row["cause"] for row in others} == {"inconsistent", "inconsistent and wrong_token"}
    assert verdicts(wsctl, "--hold", "INCONSISTENT").keys() == {"act_3", "act_4"}


def test_a_ruling_by_hold_shows_the_sum_asks_and_leaves_out_what_has_another_hold(wsctl, held):
    asked = wsctl("transfers release --hold wrong_token", status=2).err
    assert "Release 3 transfers, 37.5 USDT?" in asked and "also held as inconsistent" in asked
    assert "Would have released 3" in wsctl("transfers release --hold wrong_token --dry-run").out
    assert len(verdicts(wsctl, "--held")) == 5
    assert [t["creditable"] for t in wsctl.json("transfers release --hold wrong_token --yes")] == [True] * 3
    assert verdicts(wsctl, "--held").keys() == {"act_3", "act_4"} and len(wsctl.json("ledger list")) == 4
    assert wsctl("transfers release --hold wrong_token --yes").out.startswith("Changed nothing")
    assert wsctl.json("transfers reject --hold manual --reason none --yes") == []


def test_a_ruling_on_ids_is_all_or_nothing(wsctl, held):
    assert "act_5: act_5 is not on hold" in wsctl("transfers release act_0 act_5 --yes", status=2).err
    wsctl("transfers release act_0 act_9 --yes", status=1)
    assert len(verdicts(wsctl, "--held")) == 5
    assert "takes back 1 credit" in wsctl("transfers reject act_0 act_5 --reason no", status=2).err
    wsctl("transfers reject act_0 act_5 act_0 --reason no --yes")
    assert verdicts(wsctl, "--why-not", "rejected").keys() == {"act_0", "act_5"}
    for wrong in ("", "act_1 --hold manual", "act_1 act_2 --use 1", "--hold wrong_token --reference x", "--hold typo"):
        wsctl(f"transfers release {wrong} --yes", status=2)


def test_the_same_hold_twice_is_one_ruling(wsctl, held):
    outputs = [wsctl("transfers hold act_5 --reason review").out for _ in range(2)]
    assert outputs[1].startswith("Changed nothing") and len(wsctl.json("transfers show act_5")["rulings"]) == 1


def test_both_sides_of_a_payment_that_is_final_twice_are_not_released_together(wsctl):
    receiving(wsctl, "walletshield")
    again = {"tx_hash": activity("finalized")["tx_hash"], "block_number": 7, "block_hash": "0x" + "07" * 32}
    push(wsctl, "walletshield", activity("finalized", 1), activity("finalized", 2, **again))
    assert "Left out 2" in wsctl("transfers release --hold mined_twice --yes").err
    wsctl("transfers release act_1 act_2 --yes", status=2)
    assert {*verdicts(wsctl).values()} == {"held mined_twice mined_twice"}  # by its block, and by its log


def test_unannounced_deposits_are_cleared_beside_a_forgery(wsctl, sandbox):
    subscribed(wsctl, sandbox, "http://127.0.0.1:9/")
    wsctl("chain add bsc-mainnet", stdin=f"{sandbox.url}/nodes/bsc-mainnet")
    sandbox.emit("walletshield", "unannounced", count=20)
    wsctl("chain scan")
    give_example_key(wsctl, "walletshield")
    push(wsctl, "walletshield", activity("finalized", 1))
    wsctl("transfers release --hold unannounced --yes")
    assert len(wsctl.json("ledger list")) == 20 and verdicts(wsctl, "--held").keys() == {"act_1"}


@pytest.fixture
def paid(wsctl, store):
    receiving(wsctl, "walletshield", *store)
    second = {"amount": "120.0", "amount_raw": "120000000"}
    push(wsctl, "walletshield", activity("finalized", 0, tx_hash=HASHES[0]))
    push(wsctl, "walletshield", activity("finalized", 1, tx_hash=HASHES[1], **second))


def test_a_payment_is_found_by_its_amount_and_an_end_of_its_hash_or_address(wsctl, paid):
    searches = {
        "--tx-hash 654321": {1},
        "--tx-hash ABCDEF": {0, 1},
        "--tx-hash 0xabcd --amount 12.50": {0},
        "--tx-hash 0xabcd…3456": {0},
        "--tx-hash abc...321": {1},
        f"--tx-hash https://explorer.invalid/tx/{HASHES[1]}": {1},
        f"--address {wire.WALLET[-6:]} --amount 120": {1},
        "--amount 12": set(),
        "--tx-hash 111111": set(),
    }
    for options, numbers in searches.items():
        assert verdicts(wsctl, *options.split()).keys() == {f"act_{number}" for number in numbers}, options
    assert "These match the other filters: act_0 (12.5)" in wsctl("transfers list --tx-hash 123456 --amount 13").err
    assert "2 different values" in wsctl("transfers list --tx-hash abcdef").err
    assert len(wsctl.json("ledger list --address", wire.WALLET[:8])) == 2
    assert all(name in wsctl("chain tx abcdef", status=2).err for name in HASHES)


def test_an_empty_list_says_what_was_looked_for(wsctl, paid):
    assert wsctl("transfers list --held").err == "No transfer is on hold.\n"
    assert wsctl("transfers list --disputed").err == "No transfer is in dispute.\n"
    assert "needs 6 characters" in wsctl("transfers list --tx-hash 54321", status=2).err
    assert "no separators" in wsctl("transfers list --amount 1,200", status=2).err


def test_chain_tx_asks_every_profile_and_names_those_that_it_cannot(wsctl, sandbox):
    receiving(wsctl, "pqpa")
    wsctl("profile add locked --provider pqpa", env={"WSCTL_KEY": "22" * 32})
    subscribed(wsctl, sandbox, "http://127.0.0.1:9/")
    wsctl("chain add bsc-mainnet -p pqpa", stdin=f"{sandbox.url}/nodes/bsc-mainnet")
    sandbox.emit("walletshield", "deposit")
    tx_hash = wsctl.json("api GET /v1/events", "-p", "walletshield")["data"][0]["tx_hash"]
    assert "locked was not asked" in wsctl("chain tx", tx_hash, status=4).err  # it may be the one that has it
    wsctl("events sync -p walletshield")
    wsctl("profile use pqpa")
    result = wsctl("chain tx -o json", tx_hash[-8:])
    assert [(row["ours"], row["profile"]) for row in result.json] == [(True, "walletshield")] and "locked" in result.err
    assert [row["ours"] for row in wsctl.json("chain tx -p pqpa", tx_hash)] == [False]


def test_show_tells_the_whole_story_in_order(wsctl, sandbox, store):
    subscribed(wsctl, sandbox, "http://127.0.0.1:9/", profile=store)
    wsctl("chain add bsc-mainnet", stdin=f"{sandbox.url}/nodes/bsc-mainnet")
    wsctl("forwards enable http://127.0.0.1:9/")
    sandbox.emit("walletshield", "deposit", count=2)
    wsctl("events sync")
    wsctl("chain check")
    name = wsctl.json("transfers list")[0]["id"]
    wsctl(f"transfers hold {name} --reason review")
    wsctl(f"chain check {name}")  # the verdict keeps its first time
    story = wsctl.json("transfers show", name)["story"]
    assert [step["kind"] for step in story] == ["event", "verdict", "ledger", "ruling", "ledger", "app"]
    assert "on the basis chain" in story[2]["what"] and "reversal of" in wsctl("transfers show", name).out
    assert [message["type"] for message in wsctl.json("forwards list --all --transfer", name)] == ["transfer.held"]
    wsctl("forwards list --transfer unknown", status=1)


def test_every_hold_has_a_cure_and_can_be_asked_for():
    rules = "".join(path.read_text("utf-8") for path in (ROOT / "src" / "wsctl" / "money").glob("*.py"))
    codes = {*re.findall(r'\bHold\(\s*"(\w+)"', rules)} - {"awaiting_chain"}  # a wait, which a release can end too
    assert codes <= holds._CAUSES.keys() == {*get_args(HoldCode)}
