"""`chain scan`, on anvil."""

from itertools import permutations
from pathlib import Path

import pytest

from tests.chain.steps import STRANGER, block_of, paid, scanned
from tests.support import wire
from tests.support.evm import FAKE_USDT
from tests.support.inbox import paid_in, push, queued, verdicts


def test_only_our_token_to_our_address_is_found_and_only_once(wsctl, node, checked, store):
    checked("walletshield", *store)
    wsctl("forwards enable http://127.0.0.1:9/")
    node.pay(token=FAKE_USDT), node.pay(to="0x" + "33" * 20), node.pay(0), node.send(("nft", wire.WALLET, 1))
    tx = node.pay()
    node.finalize()
    not_final = node.pay()
    node.mine()
    [found] = wsctl.json("chain scan")
    assert (found["id"], found["amount"], found["reference"]) == (f"bsc-mainnet:{tx}:0", "12.5", "ann")
    assert (found["chain_status"], found["chain_ref"], found["sender"]) == ("verified", found["id"], node.payer)
    assert wsctl.json("chain scan") == wsctl.json("chain scan --from-block 0") == []
    assert (verdicts(wsctl), queued(wsctl)) == ({found["id"]: "held unannounced"}, ["held"])
    assert "unannounced" in wsctl("transfers show", found["credit_key"]).out
    node.finalize()
    assert [transfer["tx_hash"] for transfer in wsctl.json("chain scan")] == [not_final]


@pytest.mark.parametrize("provider", ["walletshield", "pqpa"])
def test_the_money_is_credited_once_in_any_order(wsctl, node, checked, provider):
    checked(provider)
    wsctl("forwards enable http://127.0.0.1:9/ --since 2000-01-01")

    def release():
        for transfer in wsctl.json("transfers list --held"):
            wsctl("transfers release --yes", transfer["id"])

    for number, order in enumerate(permutations(("scan", "release", "webhook", "check")), 1):
        tx = node.pay()
        node.finalize()
        event = node.activity(tx, number) if provider == "walletshield" else node.recharge(tx, number)
        steps = {"release": release, "webhook": lambda event=event: push(wsctl, provider, event)}
        for step in (*order, "check"):
            steps[step]() if step in steps else wsctl(f"chain {step}")
        assert (len(wsctl.json("transfers list --creditable")), paid_in(wsctl)) == (number, 12.5 * number), order
        assert wsctl.json("transfers list --held") == [], order
    messages = [message["raw"]["data"] for message in wsctl.json("forwards list")]
    assert len({data["credit_key"] for data in messages if data["creditable"]}) == 24


@pytest.mark.parametrize("ruling", ["hold", "reject --yes"])
def test_a_late_webhook_does_not_undo_a_ruling_against_the_money(wsctl, node, checked, ruling):
    checked()
    tx = node.pay()
    node.finalize()
    wsctl(f"transfers {ruling} --reason sanctioned", wsctl.json("chain scan")[0]["id"])
    push(wsctl, "walletshield", node.activity(tx))
    wsctl("chain check")
    assert verdicts(wsctl)["act_1"] == "held manual"
    assert wsctl.json("transfers release act_1 --yes")["creditable"]


def test_a_wrong_claim_does_not_hide_the_true_payment(wsctl, node, checked):
    checked()
    tx = node.pay(10**18)
    node.finalize()
    push(wsctl, "walletshield", node.activity(tx, amount="1000", amount_raw=str(1000 * 10**18)))
    [found] = wsctl.json("chain scan")
    assert verdicts(wsctl) == {"act_1": "held chain_mismatch", found["id"]: "held unannounced"}
    wsctl("transfers release --yes", found["id"])
    assert wsctl.error("transfers release act_1 --yes", status=2)["code"] == "cannot_release"
    assert [transfer["amount"] for transfer in wsctl.json("transfers list --creditable")] == ["1"]


def test_a_payment_that_the_provider_took_back_says_so(wsctl, node, checked):
    checked()
    tx = node.pay()
    node.finalize()
    push(wsctl, "walletshield", node.activity(tx), node.activity(tx, stage="reverted"))
    assert "the provider says that it is reverted, as act_1" in wsctl.json("chain scan")[0]["hold"]


def test_a_sweep_to_the_treasury_wakes_nobody(wsctl, node, checked):
    checked()
    wsctl("addresses set --chain bsc-mainnet --role treasury", wire.WALLET)
    wsctl("addresses set --chain bsc-mainnet", node.payer)
    node.pay(), node.pay(to=node.payer)
    node.finalize()
    assert [(found["why_not"], found["holds"]) for found in wsctl.json("chain scan")] == [("internal", [])]


def test_more_addresses_than_a_node_filters_by(wsctl, node, checked):
    checked()
    Path("book.csv").write_text("\n".join(["chain,address", *(f"bsc-mainnet,0x{n:040x}" for n in range(1, 1200))]))
    wsctl("addresses import book.csv")
    ours, _theirs = node.pay(to=f"0x{1199:040x}"), node.pay(to=f"0x{1200:040x}")
    node.finalize()
    assert [transfer["tx_hash"] for transfer in wsctl.json("chain scan")] == [ours]


def test_a_range_goes_on_where_it_stopped_and_leaves_the_cursor(wsctl, node, proxy, checked, clock):
    early = node.pay()
    node.mine(150)
    late = node.pay()
    node.mine(10)
    checked()
    cursor = wsctl.json("chain list")[0]["scanned_block"]
    proxy.fault = lambda: "errs" if any(int(wanted["toBlock"], 16) > 150 for wanted in proxy.log_filters) else None
    stopped = wsctl("chain scan --from-block 1 -o jsonl", status=5)
    assert [transfer["tx_hash"] for transfer in stopped.lines] == [early]
    proxy.play(None)
    wsctl("chain add bsc-mainnet --also", stdin=node.url)
    resumed = wsctl("chain scan --from-block 1 -o jsonl")
    assert f"Going on from block {block_of(node, early) + 1}," in resumed.err
    assert [transfer["tx_hash"] for transfer in resumed.lines] == [late]
    assert wsctl.json("chain list")[0]["scanned_block"] == cursor


def test_a_range_starts_afresh_once_there_is_a_new_address(wsctl, node, proxy, checked, clock):
    early = node.pay(to=STRANGER)
    node.mine(3)
    late = paid(node, 1)
    checked()
    proxy.logs_reach = block_of(node, early)
    assert scanned(wsctl, "--from-block 1", status=5) == []
    proxy.logs_reach = node.final_block()
    wsctl("addresses set --chain bsc-mainnet", STRANGER)
    assert scanned(wsctl, "--from-block 1") == [early, *late]


@pytest.mark.parametrize(
    "options", ["--to-block 3", "--from-block 3 --to-block 2", "--gaps --from-block 1", "--from-block 999", "--chain x"]
)
def test_options_that_make_no_sense(wsctl, checked, options):
    checked()
    wsctl(f"chain scan {options}", status=2)
