"""What happens to a verdict when an asset, a ruling or the provider's word changes afterwards."""

import pytest

from tests.chain.proxy import LOGS, RECEIPT
from tests.support import wire
from tests.support.evm import USDT
from tests.support.inbox import paid_in, push, queued, verdicts
from wsctl.chains.access import parse_access


@pytest.fixture
def tx(node):
    def paid():
        name = node.pay()
        node.finalize()
        return name

    return paid


@pytest.mark.parametrize(
    "changes",
    [
        ["assets remove chain:11 token:50 --yes"],
        ["assets set chain:11 token:50 --chain elsewhere"],
        ["chain remove bsc-mainnet --yes", "assets set chain:11 token:50 --decimals 6"],
    ],
)
def test_verdicts_outlive_their_asset(wsctl, node, checked, tx, changes):
    checked("pqpa")
    name = tx()
    push(wsctl, "pqpa", node.recharge(name, 1), node.recharge(name, 2), node.recharge(name, 3, "99"))
    wsctl("chain check", status=1)
    for change in changes:
        wsctl(change)
    assert [*verdicts(wsctl).values()] == ["creditable", "duplicate", "held chain_mismatch"]


def test_an_unknown_token_is_no_way_round_the_node(wsctl, node, checked, tx):
    checked("pqpa")
    push(wsctl, "pqpa", node.recharge(tx(), 1) | {"chainTokenId": 99})
    assert "its asset has no contract" in wsctl.json("chain check")[0]["detail"]
    assert verdicts(wsctl) == {"recharge:1": "awaiting_chain"}


CONFIRMED = {
    "confirmation_status": "confirmed",
    "confirmation_policy": {"mode": "confirmations", "additional_blocks": 1},
}


@pytest.mark.parametrize("lie", [{"event_kind": "mint"}, CONFIRMED])
def test_a_claim_that_cannot_be_credited_takes_no_log(wsctl, node, checked, tx, lie):
    checked()
    name = tx()
    push(wsctl, "walletshield", node.activity(name, event_index=7, **lie))
    wsctl("chain check")
    assert "no final deposit, as act_1" in wsctl.json("chain scan")[0]["hold"]
    push(wsctl, "walletshield", node.activity(name, 2))
    wsctl("chain check")
    assert (verdicts(wsctl)["act_2"], paid_in(wsctl)) == ("creditable", 12.5)


def test_a_deposit_that_waits_while_forwarding_begins_is_forwarded(wsctl, node, checked, tx):
    checked()
    push(wsctl, "walletshield", node.activity(tx()))
    wsctl("forwards enable http://127.0.0.1:9/")
    wsctl("chain check")
    assert queued(wsctl) == ["final+"]


def test_a_released_claim_that_cannot_be_checked_takes_its_log(wsctl, node, checked, tx):
    checked("pqpa")
    wsctl("assets remove chain:11 token:50 --yes")
    wsctl(f"assets set chain:11 token:50 --chain bsc-mainnet --contract {USDT}")
    push(wsctl, "pqpa", node.recharge(tx(), 1))
    [found] = wsctl.json("chain scan")
    wsctl("transfers release recharge:1 --yes")
    assert verdicts(wsctl) == {"recharge:1": "creditable", found["id"]: "duplicate"}


@pytest.mark.parametrize("is_true", [False, True])
def test_a_reversal_after_the_scan_has_passed_is_tested_too(wsctl, node, checked, tx, is_true):
    checked()
    name = tx()
    deposit, reversal = node.activity(name), node.activity(name, stage="reverted")
    push(wsctl, "walletshield", deposit)
    assert wsctl.json("chain scan") == []
    if is_true:
        node.call("anvil_reorg", 5, [])
    push(wsctl, "walletshield", reversal)
    assert ["it is reverted" in found["hold"] for found in wsctl.json("chain scan")] == [True] * (not is_true)
    assert wsctl.json("chain scan") == []


@pytest.mark.parametrize("provider", ["pqpa", "walletshield"])
def test_rejected_money_does_not_come_back_under_another_id(wsctl, node, checked, tx, provider):
    checked(provider)
    name, claim = tx(), node.recharge if provider == "pqpa" else node.activity
    push(wsctl, provider, claim(name, 1))
    wsctl("transfers reject --reason sanctioned --yes", wsctl.json("chain check")[0]["id"])
    push(wsctl, provider, claim(name, 2))
    wsctl("chain check")
    assert [*verdicts(wsctl).values()] == ["rejected", "held manual"]


def test_rejecting_one_side_of_mined_twice_frees_the_other(wsctl, node, checked, tx):
    checked()
    name = tx()
    push(wsctl, "walletshield", node.activity(name, 1), node.activity(name, 2))
    wsctl("chain check")
    assert [*verdicts(wsctl).values()] == ["held mined_twice"] * 2
    wsctl("transfers reject act_1 --reason forged --yes")
    assert verdicts(wsctl) == {"act_1": "rejected", "act_2": "creditable"}


@pytest.mark.parametrize("ruling", ["hold", "reject --yes"])
def test_a_ruling_on_a_duplicate_names_the_key_that_has_the_money(wsctl, node, checked, tx, ruling):
    checked()
    name = tx()
    [found] = wsctl.json("chain scan")
    wsctl("transfers release --yes", found["id"])
    push(wsctl, "walletshield", node.activity(name))
    wsctl("chain check")
    assert found["credit_key"] in wsctl.error(f"transfers {ruling} act_1 --reason why", status=2)["message"]


def test_a_scan_that_is_stuck_costs_little_and_can_be_moved_on(wsctl, node, proxy, checked, tx, monkeypatch):
    monkeypatch.setattr("wsctl.operations.chain.ranges._PAUSES", ())
    checked()
    node.calls("eth_sendTransaction", [[node.transaction(("transfer", wire.WALLET, 1))]] * 30)
    node.finalize()
    proxy.play("lost its index")
    wsctl("chain scan", status=5)
    assert proxy.calls[RECEIPT] == 5
    wsctl("chain skip bsc-mainnet --yes --to-block", node.final_block() + 1, status=2)
    wsctl("chain skip bsc-mainnet --yes --to-block", node.final_block())
    proxy.play(None)
    later = tx()
    assert [found["tx_hash"] for found in wsctl.json("chain scan")] == [later]
    wsctl("chain remove bsc-mainnet --yes")
    node.mine(3)
    assert "have not been scanned" in wsctl("chain add bsc-mainnet", stdin=proxy.url).err


def test_a_node_that_takes_few_topics_is_remembered(wsctl, node, proxy, checked):
    checked()
    node.mine(200)
    proxy.play("takes few topics")
    wsctl("chain scan")
    assert proxy.calls[LOGS] < 15


def test_a_password_that_the_node_echoes_is_not_shown():
    assert "horse" not in parse_access("https://alice:correcthorse@node.example").quote("wrong password correcthorse")
