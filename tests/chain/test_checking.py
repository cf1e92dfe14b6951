"""`chain check` and `chain tx`, on anvil."""

import signal
from collections import Counter
from unittest.mock import Mock

import pytest

from tests.chain.proxy import BLINDING, KEY, QUIRKS, RECEIPT
from tests.chain.steps import announced, paid
from tests.support import eventually, wire
from tests.support.evm import FAKE_USDT, USDT, announcement, worth
from tests.support.inbox import push, queued, sql, verdicts
from wsctl.times import rfc3339

RAW = 125 * 10**17
ELSEWHERE = "0x" + "33" * 20
PAYMENT = ("transfer", wire.WALLET, RAW)


def statuses(wsctl, *options, status=0):
    return {row["id"]: row["chain_status"] for row in wsctl.json("chain check", *options, status=status)}


def test_a_deposit_waits_for_finality_and_is_then_announced_once(wsctl, node, checked):
    checked()
    wsctl("forwards enable http://127.0.0.1:9/")
    tx = node.pay()
    node.mine()
    push(wsctl, "walletshield", node.activity(tx, occurred_at="2100-01-01T00:00:00Z"))
    assert statuses(wsctl) == {"act_1": "waiting"}
    assert (verdicts(wsctl), queued(wsctl)) == ({"act_1": "awaiting_chain"}, [])
    assert "not final" in wsctl.json("transfers show act_1")["chain_detail"]
    node.finalize()
    assert statuses(wsctl) == {"act_1": "verified"}
    assert statuses(wsctl) == {}
    assert statuses(wsctl, "act_1") == {"act_1": "verified"}
    assert (verdicts(wsctl), queued(wsctl)) == ({"act_1": "creditable"}, ["final+"])
    assert wsctl.json("transfers show act_1")["chain_ref"] == f"bsc-mainnet:{tx}:0"


def test_a_large_check_stores_its_verdicts_in_a_second_process(wsctl, node, checked, monkeypatch):
    checked()
    hashes = paid(node, 20, 20, 20)
    announced(wsctl, node, hashes)
    push(wsctl, "walletshield", node.activity(hashes[0], 99, **worth(7)))
    monkeypatch.setattr("wsctl.chains.checking._LARGE", 10)
    assert Counter(statuses(wsctl, status=1).values()) == {"verified": 60, "contradicted": 1}
    assert Counter(verdicts(wsctl).values()) == {"creditable": 60, "held chain_mismatch": 1}


def test_a_contradiction_that_an_interrupted_check_has_stored_fails_the_next(wsctl, node, checked, monkeypatch):
    checked()
    push(wsctl, "walletshield", node.activity(paid(node, 1)[0], **worth(7)))
    with monkeypatch.context() as patches:
        patches.setattr("wsctl.chains.checking._record", Mock(side_effect=KeyboardInterrupt))
        assert "act_1" not in wsctl("chain check", status=130).out
    assert verdicts(wsctl) == {"act_1": "held chain_mismatch"}
    assert statuses(wsctl, status=1) == {"act_1": "contradicted"}
    assert statuses(wsctl) == {}


def test_what_the_chain_contradicts_is_held_with_both_sides(wsctl, node, checked):
    checked()
    true = {"address": wire.WALLET, **worth(RAW)}
    cases = {
        "does not have that transaction": (node.pay(), {"tx_hash": "0x" + "ee" * 32}),
        "that transaction failed": (node.send(PAYMENT, ("fail", "0", 0)), {}),
        "succeeded, and has no token transfer": (node.send(), {}),
        f"{RAW} raw of {FAKE_USDT}": (node.pay(token=FAKE_USDT), {}),
        "has no token transfer": (node.send(("nft", wire.WALLET, RAW)), {}),
        "paid 0.000000000000000007": (node.pay(7), {}),
        f"to {ELSEWHERE}": (node.pay(to=ELSEWHERE), {}),
        "is final in block": (node.pay(), {"block_hash": "0x" + "0b" * 32}),
    }
    node.finalize()
    events = [node.activity(tx, number, **true | lie) for number, (tx, lie) in enumerate(cases.values())]
    push(wsctl, "walletshield", *events)
    assert {*statuses(wsctl, status=1).values()} == {"contradicted"}
    for number, on_chain in enumerate(cases):
        transfer = wsctl.json(f"transfers show act_{number}")
        [hold] = transfer["holds"]
        shown, _, claimed = hold["detail"].partition(". ")
        assert (hold["code"], transfer["creditable"], transfer["chain_ref"]) == ("chain_mismatch", False, None)
        assert f"was expected to pay 12.5 ({RAW} raw) of {USDT} to {wire.WALLET}" in claimed
        assert on_chain in shown


def test_two_payments_in_one_transaction_are_two_credits(wsctl, node, checked):
    checked()
    node.pay(to=ELSEWHERE)
    tx = node.send(PAYMENT, PAYMENT)
    node.finalize()
    push(wsctl, "walletshield", node.activity(tx, 1, log=1), node.activity(tx, 2, log=0))
    wsctl("chain check")
    refs = {t["id"]: t["chain_ref"] for t in wsctl.json("transfers list --creditable")}
    assert refs == {"act_1": f"bsc-mainnet:{tx}:1", "act_2": f"bsc-mainnet:{tx}:0"}


@pytest.mark.parametrize("logs", [1, 2])
def test_a_log_backs_one_recharge(wsctl, node, checked, store, logs):
    checked("pqpa", *store)
    tx = node.send(*[PAYMENT] * logs)
    node.finalize()
    for number in (1, 2, 3):
        push(wsctl, "pqpa", node.recharge(tx, number))
        wsctl("chain check")
    assert [*verdicts(wsctl).values()] == ["creditable"] * logs + ["duplicate"] * (3 - logs)
    assert [total["count"] for total in wsctl.json("transfers totals")] == [logs]


def test_a_recharge_counts_at_the_time_of_its_block(wsctl, node, checked):
    checked("pqpa")
    tx = node.pay()
    node.finalize()
    push(wsctl, "pqpa", node.recharge(tx, 1))
    assert wsctl.json("transfers show recharge:1")["occurred_at"] is None
    wsctl("chain check")
    block = node.call("eth_getBlockByHash", node.call("eth_getTransactionReceipt", tx)["blockHash"], False)
    paid_at = int(block["timestamp"], 16)
    assert wsctl.json("transfers show recharge:1")["occurred_at"] == rfc3339(paid_at)
    order = f"order_id,amount,asset,address,created_at,expires_at\n1,12.5,token:50,{wire.WALLET},{paid_at},{paid_at}"
    assert wsctl.json("orders match -", stdin=order)[0]["status"] == "paid"


@pytest.mark.parametrize("is_reverted", [False, True])
def test_a_payment_that_is_mined_again_is_one_credit(wsctl, node, checked, is_reverted):
    checked()
    tx = node.pay()
    node.mine()
    orphan = [node.activity(tx), node.activity(tx, stage="reverted")]
    node.mine_again(tx)
    node.finalize()
    push(wsctl, "walletshield", *orphan[: 1 + is_reverted], node.activity(tx, 2))
    wsctl("chain check", status=int(not is_reverted))
    assert verdicts(wsctl) == {"act_1": "not_final" if is_reverted else "held chain_mismatch", "act_2": "creditable"}
    assert wsctl.json("chain scan") == []


def test_a_recharge_follows_its_transaction_into_another_block(wsctl, node, checked):
    checked("pqpa")
    tx = node.pay()
    node.mine()
    first = node.recharge(tx, 1)
    node.mine_again(tx)
    node.finalize()
    push(wsctl, "pqpa", first, node.recharge(tx, 2))
    wsctl("chain check")
    assert [*verdicts(wsctl).values()] == ["creditable", "duplicate"]


def test_waas_is_checked_by_its_hash_and_waits_without_one(wsctl, node, checked):
    checked("waas")
    tx = node.pay()
    node.finalize()
    money = {"amountRaw": str(RAW), "assetId": "USDT", "address": wire.WALLET}
    hashes = {"true": {"txHash": tx}, "none": {}, "unknown": {"txHash": "0x" + "ee" * 32}}
    push(wsctl, "waas", *(wire.transaction("COMPLETED", name, id=name, **money, **h) for name, h in hashes.items()))
    assert statuses(wsctl) == {"true": "verified", "none": "waiting", "unknown": "waiting"}
    assert wsctl.error("transfers release none --yes", status=2)["code"] == "may_be_credited"
    assert "no transaction hash" in wsctl("transfers release none --separate --yes").err
    assert verdicts(wsctl) == {"true": "creditable", "none": "creditable", "unknown": "awaiting_chain"}


def test_ending_the_wait_does_not_excuse_a_contradiction(wsctl, node, proxy, checked):
    checked()
    tx = node.pay(1)
    node.finalize()
    push(wsctl, "walletshield", node.activity(tx, **worth(RAW)))
    proxy.play("errs")
    assert wsctl.json("transfers release act_1 --yes")["creditable"]
    proxy.play(None)
    wsctl("chain check", status=1)
    assert verdicts(wsctl) == {"act_1": "held chain_mismatch"}
    assert wsctl.error("transfers release act_1 --yes", status=2)["code"] == "cannot_release"
    assert [(found["why_not"], found["amount_raw"]) for found in wsctl.json("chain scan")] == [("held", "1")]


def test_earlier_deposits_stay_until_they_are_checked(wsctl, node, proxy, checked):
    checked()
    tx = node.pay()
    node.finalize()
    wsctl("chain remove bsc-mainnet --yes")
    wsctl("assets set bsc-mainnet USDT --trust-provider")
    push(wsctl, "walletshield", node.activity(tx), node.activity(tx, 2, tx_hash="0x" + "ee" * 32))
    wsctl("chain add bsc-mainnet", stdin=proxy.url)
    assert statuses(wsctl) == {}
    proxy.play("errs")
    wsctl("chain check --since 2000-01-01", status=5)
    assert [(t["creditable"], t["chain_status"]) for t in wsctl.json("transfers list")] == [(True, None)] * 2
    proxy.play(None)
    assert statuses(wsctl, "--since", "2000-01-01", status=1) == {"act_1": "verified", "act_2": "contradicted"}
    assert verdicts(wsctl) == {"act_1": "creditable", "act_2": "held chain_mismatch"}


def test_removing_the_node_keeps_verdicts_and_credits_nothing(wsctl, node, checked):
    checked()
    tx = node.pay()
    node.finalize()
    push(wsctl, "walletshield", node.activity(tx, **worth(1)))
    wsctl("chain check", status=1)
    push(wsctl, "walletshield", node.activity(tx, 2, tx_hash="0x" + "ee" * 32))
    assert "will be checked or credited" in wsctl.error("chain remove bsc-mainnet", status=2)["message"]
    wsctl("chain remove bsc-mainnet --yes")
    assert verdicts(wsctl) == {"act_1": "held chain_mismatch", "act_2": "awaiting_chain"}
    wsctl("assets set bsc-mainnet USDT --trust-provider")
    assert verdicts(wsctl) == {"act_1": "held chain_mismatch", "act_2": "creditable"}
    assert wsctl.error("chain check", status=2)["code"] == "no_node"


def test_a_node_that_cannot_say_settles_nothing_and_moves_no_cursor(wsctl, node, proxy, checked, clock):
    checked()
    tx, _unannounced = node.pay(), node.pay()
    node.finalize()
    push(wsctl, "walletshield", node.activity(tx))
    cursor = wsctl.json("chain list")[0]["scanned_block"]
    for fault in BLINDING:
        proxy.play(fault)
        check, scan = wsctl("chain check --debug -o json", status=None), wsctl("chain scan --debug", status=None)
        assert check.status == (0 if fault == "lags" else 5), fault
        assert scan.status == (0 if fault == "lags" else 5), fault
        [transfer] = wsctl.json("transfers list")
        assert (transfer["why_not"], transfer["chain_detail"]) == ("awaiting_chain", check.json[0]["detail"]), fault
        assert wsctl.json("chain list")[0]["scanned_block"] < transfer["block_number"], fault
        assert KEY not in check.out + check.err + scan.out + scan.err, fault
    proxy.play(None)
    assert len(wsctl.json("chain scan")) == 1
    assert wsctl.json("chain list")[0]["scanned_block"] == node.final_block() > cursor


@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_node_with_limits_still_does_the_job(wsctl, node, proxy, checked, quirk):
    checked()
    hashes = []
    for _ in range(4):
        hashes += [node.pay(), node.pay()]
        node.mine(3)
    node.finalize()
    push(wsctl, "walletshield", *(node.activity(tx, number) for number, tx in enumerate(hashes[1::2])))
    proxy.play(quirk)
    assert [*statuses(wsctl).values()] == ["verified"] * 4
    assert [transfer["tx_hash"] for transfer in wsctl.json("chain scan")] == hashes[::2]


def test_a_long_check_goes_on_after_ctrl_c(wsctl, node, proxy, checked):
    checked()
    hashes = node.calls("eth_sendTransaction", [[node.transaction(*[PAYMENT] * 12)]] * 50)
    node.finalize()
    receipts = node.calls(RECEIPT, [[tx] for tx in hashes])
    wsctl("chain remove bsc-mainnet --yes")
    push(
        wsctl,
        "walletshield",
        *(announcement(r, 12 * n + log, log) for n, r in enumerate(receipts) for log in range(12)),
    )
    wsctl("chain add bsc-mainnet", stdin=proxy.url)

    def interrupt_in_the_second_chunk():
        if proxy.calls[RECEIPT] > 3:  # the first chunk has 25 deposits, in 3 transactions
            proxy.play(None)
            eventually(lambda: sql(wsctl, "walletshield", "SELECT 1 FROM transfers WHERE chain_status = 'verified'"))
            check.send_signal(signal.SIGINT)
            check.wait()

    proxy.calls.clear()
    proxy.fault = interrupt_in_the_second_chunk
    check = wsctl.start("chain check --since 2000-01-01")
    check.communicate()
    assert check.returncode == 130
    proxy.play(None)
    assert len(statuses(wsctl, "--since", "2000-01-01")) == 575
    assert len(statuses(wsctl, "--since", "2000-01-01")) == 600


def test_tx_shows_each_token_transfer_beside_the_inbox(wsctl, node, checked):
    checked()
    tx = node.send(("transfer", ELSEWHERE, 5), PAYMENT, ("transfer", wire.WALLET, 10**18))
    fake, failed, idle = node.pay(token=FAKE_USDT), node.send(("fail", "0", 0)), node.send()
    node.mine()
    assert [row["final"] for row in wsctl.json("chain tx", tx)] == [False] * 3
    node.finalize()
    push(wsctl, "walletshield", node.activity(tx, log=1))
    wsctl("chain check")
    shown = wsctl("chain tx -o json", f"https://explorer.example/tx/0x{tx[2:].upper()}#eventlog")
    assert [(r["event_index"], r["amount"], r["final"], r["ours"], r["transfer_id"]) for r in shown.json] == [
        (0, "0.000000000000000005", True, False, None),
        (1, "12.5", True, True, "act_1"),
        (2, "1", True, True, None),
    ]
    assert "--from-block" in shown.err
    [row] = wsctl.json("chain tx", fake)
    assert (row["symbol"], row["amount"], row["token_contract"], row["sender"]) == (None, None, FAKE_USDT, node.payer)
    codes = [wsctl.error("chain tx", name, status=1)["code"] for name in (failed, idle, "ee" * 32)]
    assert codes == ["failed", "no_transfer", "not_found"]
    wsctl("chain tx 0xabc", status=2)


def test_tx_does_not_take_a_failing_node_for_a_no(wsctl, proxy, checked):
    checked()
    for fault in ("errs", "another chain", "garbage"):
        proxy.play(fault)
        wsctl("chain tx", "ee" * 32, status=5)
