"""Nodes that lack an index, or a receipt's logs, or a method, and chains whose finality is slow. None is an alarm."""

import time

import pytest

from tests.chain.proxy import BLOCK_RECEIPTS, LOGS, LOST_LOGS, RECEIPT, UNINDEXED
from tests.chain.steps import announced, block_of, paid, paid_among_strangers, rows, scanned
from tests.support import wire
from tests.support.inbox import push, receiving, verdicts

pytestmark = pytest.mark.usefixtures("clock")
SINCE_EVER = "chain check --since 2000-01-01"


@pytest.mark.parametrize("fault", UNINDEXED)
def test_without_an_index_receipts_come_by_block(wsctl, node, proxy, checked, fault):
    checked()
    hashes = paid(node, 3, 1)
    announced(wsctl, node, hashes[:2])
    proxy.play(fault)
    assert [row["chain_status"] for row in wsctl.json("chain check")] == ["verified"] * 2
    assert proxy.calls[BLOCK_RECEIPTS] == 1
    assert scanned(wsctl) == hashes[2:]


def test_a_scan_that_gets_no_receipt_names_the_payment_and_the_cure(wsctl, node, proxy, checked):
    checked()
    [tx] = paid_among_strangers(node, 1)
    wsctl("chain check"), wsctl("chain skip bsc-mainnet --yes --to-block", block_of(node, tx) - 1)
    proxy.play("lost its index")
    proxy.refused_methods = [BLOCK_RECEIPTS]
    for said in (wsctl("chain scan", status=5).err, rows(wsctl)["scan bsc-mainnet"][1]):
        assert all(part in said for part in (tx[2:], f"block {block_of(node, tx)}", "--also")), said


def test_check_since_fails_if_it_leaves_a_credit_unchecked(wsctl, node, proxy, checked):
    checked()
    hashes = paid(node, 1)
    wsctl("chain remove bsc-mainnet --yes")
    wsctl("assets set bsc-mainnet USDT --trust-provider")
    announced(wsctl, node, hashes)
    wsctl("chain add bsc-mainnet", stdin=proxy.url)
    proxy.play("lost its receipts")
    assert hashes[0][2:] in wsctl(SINCE_EVER, status=5).err
    proxy.play("lost its index")
    assert [row["chain_status"] for row in wsctl.json(SINCE_EVER)] == ["verified"]


def test_check_since_fails_for_a_credit_that_names_no_block_to_look_in(wsctl, node, proxy, checked):
    checked("waas")
    money = {"amountRaw": str(10**18), "assetId": "USDT", "address": wire.WALLET, "txHash": paid(node, 1)[0]}
    wsctl("chain remove bsc-mainnet --yes")
    wsctl("assets set '*' USDT --trust-provider")
    push(wsctl, "waas", wire.transaction("COMPLETED", **money))
    wsctl("chain add bsc-mainnet", stdin=proxy.url)
    proxy.play("lost its index")
    assert "stays unchecked" in wsctl(SINCE_EVER, status=5).err
    assert [*verdicts(wsctl).values()] == ["creditable"]


@pytest.mark.parametrize("fault", LOST_LOGS)
def test_a_receipt_without_its_logs_contradicts_nothing(wsctl, node, proxy, checked, fault):
    checked()
    announced(wsctl, node, paid(node, 1))
    proxy.play(fault)
    assert "without its logs" in wsctl("chain check", status=5).err
    assert verdicts(wsctl) == {"act_0": "awaiting_chain"}
    proxy.play(None)
    wsctl("chain check")
    proxy.play(fault)
    wsctl(SINCE_EVER, status=5)
    [credit] = wsctl.json("transfers list")
    assert (credit["creditable"], credit["chain_status"], credit["disputes"]) == (True, "verified", [])


@pytest.mark.parametrize("refused", [[LOGS], [RECEIPT, BLOCK_RECEIPTS]], ids=" and ".join)
def test_add_refuses_a_sole_node_that_cannot_do_the_job(wsctl, node, proxy, second, refused):
    receiving(wsctl, "walletshield")
    proxy.refused_methods = refused
    for options in ("", "--also"):
        error = wsctl.error(f"chain add bsc-mainnet {options}", stdin=proxy.url, status=2)
        assert (error["code"], " and ".join(refused) in error["message"]) == ("node_refuses", True)
    assert wsctl.json("chain list") == []
    wsctl("chain add bsc-mainnet", stdin=second.url)
    warnings = wsctl("chain add bsc-mainnet --also", stdin=proxy.url).err
    assert all(f"It refuses {method}" in warnings for method in refused)


def test_a_node_is_late_when_its_final_block_stands_still_and_not_when_it_trails(
    wsctl, node, proxy, checked, monkeypatch
):
    def minutes_later(minutes):
        later = time.time() + 60 * minutes
        monkeypatch.setattr("time.time", lambda: later)
        proxy.finality_trails -= 60 * minutes * is_advancing
        node.mine(int(is_advancing))
        return [rows(wsctl)[f"{row} bsc-mainnet"][0] for row in ("node", "waiting")]

    proxy.finality_trails, is_advancing = 100 * 60, True  # as on Linea
    checked()
    assert minutes_later(0) == minutes_later(90) == ["pass", "pass"]
    tx = node.pay()
    node.mine()
    push(wsctl, "walletshield", node.activity(tx))
    assert minutes_later(0) == ["pass", "pass"]
    is_advancing = False
    assert minutes_later(95) == ["pass", "pass"]
    assert minutes_later(45) == ["warn", "fail"]
    assert minutes_later(45) == ["fail", "fail"]
