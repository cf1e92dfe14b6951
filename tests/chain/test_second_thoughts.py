"""What happens to a verdict when an asset, a ruling or the provider's word changes afterwards."""

import pytest

from tests.chain.proxy import LOGS, RECEIPT
from tests.chain.steps import block_of, paid_among_strangers
from tests.support.evm import FAKE_USDT
from tests.support.inbox import paid_in, push, queued, verdicts
from wsctl.chains.rpc.access import parse_access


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
        ["chain remove bsc-mainnet --yes"],
        ["chain remove bsc-mainnet --yes", f"assets set chain:11 token:50 --contract {FAKE_USDT} --decimals 6"],
    ],
)
def test_verdicts_outlive_their_asset(wsctl, node, checked, tx, changes):
    checked("pqpa")
    name = tx()
    push(wsctl, "pqpa", node.recharge(name, 1), node.recharge(name, 2), node.recharge(name, 3, "99"))
    wsctl("chain check", status=1)
    for change in changes:
        wsctl(change)
    expected = ["creditable", "duplicate", "held chain_mismatch"]
    assert [*verdicts(wsctl).values()] == expected
    wsctl("assets set chain:11 token:50 --trust-provider")
    assert [*verdicts(wsctl).values()] == expected


def test_an_unknown_token_is_no_way_round_the_node(wsctl, node, checked, tx):
    checked("pqpa")
    push(wsctl, "pqpa", node.recharge(tx(), 1) | {"chainTokenId": 99})
    assert "token:99 on chain:11 has no contract" in wsctl.json("chain check")[0]["detail"]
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


def test_a_released_claim_that_cannot_be_checked_takes_its_log(wsctl, node, checked):
    checked("pqpa")
    wsctl("assets remove chain:11 token:50 --yes")
    wsctl(f"assets set chain:11 token:50 --chain bsc-mainnet --contract {FAKE_USDT}")  # it gives no decimals
    name = node.pay(token=FAKE_USDT)
    node.finalize()
    push(wsctl, "pqpa", node.recharge(name, 1))
    [found] = wsctl.json("chain scan")
    wsctl("transfers release recharge:1 --yes")
    wsctl("transfers release --yes", found["id"], status=2)
    wsctl("assets set chain:11 token:50 --decimals 18")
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
    wsctl("chain check", status=int(is_true))
    [found] = wsctl.json("transfers list")
    assert found["creditable"] != is_true
    assert ["it is reverted" in dispute["detail"] for dispute in found["disputes"]] == [True] * (not is_true)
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


@pytest.mark.parametrize(("forged", "true"), [("act_1", "act_2"), ("act_2", "act_1")])
def test_rejecting_one_side_of_mined_twice_leaves_the_money_to_the_other(wsctl, node, checked, tx, forged, true):
    checked()
    name = tx()
    push(wsctl, "walletshield", node.activity(name, 1), node.activity(name, 2))
    wsctl("chain check")
    assert verdicts(wsctl) == {"act_1": "creditable", "act_2": "duplicate"}
    assert [dispute["code"] for dispute in wsctl.json("transfers list --creditable")[0]["disputes"]] == ["mined_twice"]
    wsctl("transfers reject --reason forged --yes", forged)
    if forged == "act_1":  # rejecting the credit itself also stops its money under the other id
        assert verdicts(wsctl)[true] == "held manual"
        wsctl("transfers release --yes", true)
    assert verdicts(wsctl) == {forged: "rejected", true: "creditable"}
    assert wsctl.json("transfers list --creditable")[0]["disputes"] == []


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
    monkeypatch.setattr("wsctl.chains.scan_run._PAUSES", ())
    checked()
    hashes = paid_among_strangers(node, 30, 1)
    wsctl("chain check"), wsctl("chain skip bsc-mainnet --yes --to-block", block_of(node, hashes[0]) - 1)
    proxy.play("lost its receipts")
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
