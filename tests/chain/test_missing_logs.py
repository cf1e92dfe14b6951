"""Nodes that leave logs out with no error. Each payment is found, or the scan fails and says which blocks it doubts."""

from math import inf
from zlib import crc32

import pytest

from tests.chain.proxy import BLOCK_RECEIPTS, LOGS, LOST_LOGS
from tests.chain.steps import STRANGER, block_of, cursor, paid, paid_among_strangers, rows, scanned, stored
from tests.support import eventually
from tests.support.evm import FAKE_USDT, FINALITY
from tests.support.inbox import Listener

pytestmark = pytest.mark.usefixtures("clock")


@pytest.mark.parametrize("quiet_blocks", [0, 30])
def test_a_pruned_node_fails_the_scan_and_a_complete_one_makes_it_good(wsctl, node, proxy, checked, quiet_blocks):
    checked()
    old, new = paid(node, *[0] * quiet_blocks, 1), paid(node, 1)
    first, proxy.pruned_below = block_of(node, old[0]), block_of(node, new[0])
    error = wsctl.error("chain scan", status=5)
    assert f"no logs for block {first}" in error["message"]
    assert f"Blocks {first} to {node.final_block()}" in error["hint"]
    status, detail = rows(wsctl)["scan bsc-mainnet"]
    assert (status, f"from {first} on are in doubt" in detail, "pruned" in detail) == ("fail", True, True)
    proxy.pruned_below = 0
    assert scanned(wsctl) == old + new
    assert rows(wsctl)["scan bsc-mainnet"][0] == "pass"


def test_a_pruned_node_does_not_close_a_gap(wsctl, node, proxy, checked):
    checked()
    hashes = paid(node, 0, 1)
    wsctl("chain check")
    wsctl("chain skip bsc-mainnet --yes --to-block", node.final_block())
    proxy.pruned_below = node.final_block() + 1
    assert scanned(wsctl, "--gaps", status=5) == []
    assert rows(wsctl)["skipped blocks"][0] == "fail"
    proxy.pruned_below = 0
    assert scanned(wsctl, "--gaps") == hashes


@pytest.mark.parametrize("refused", [(), (BLOCK_RECEIPTS,)], ids=["block receipts", "no block receipts"])
@pytest.mark.parametrize("blocks", [[130], [10] * 13, [1, 120, 9], [100, 30]], ids=str)
def test_logs_that_are_cut_at_100_are_asked_for_again(wsctl, node, proxy, checked, blocks, refused):
    checked()
    hashes = paid(node, *blocks)
    proxy.logs_cut_at, proxy.refused_methods = 100, refused
    assert sorted(scanned(wsctl)) == sorted(hashes)


@pytest.mark.parametrize("blocks", [[13], [1] * 13, [1, 12, 2], [7, 7], [0, 3, 0, 10]], ids=str)
def test_a_cut_may_keep_the_newest_logs(wsctl, node, proxy, checked, blocks):
    checked()
    hashes = paid(node, *blocks)
    proxy.logs_cut_at, proxy.keeps_newest = 10, True
    assert sorted(scanned(wsctl)) == sorted(hashes)


@pytest.mark.parametrize("cut_at", [1, 2])
@pytest.mark.parametrize("keeps_newest", [False, True])
def test_answers_that_are_cut_to_a_log_or_two_hide_nothing(wsctl, node, proxy, checked, cut_at, keeps_newest):
    checked()
    hashes = paid_among_strangers(node, 2, 0, 1, 3)
    proxy.logs_cut_at, proxy.keeps_newest = cut_at, keeps_newest
    assert sorted(scanned(wsctl)) == sorted(hashes)


@pytest.mark.parametrize("is_stale", [False, True])
def test_a_service_that_insists_on_an_address_hides_nothing(wsctl, node, proxy, checked, is_stale):
    checked()
    proxy.needs_address, proxy.logs_reach = True, node.final_block() if is_stale else inf
    hashes = paid_among_strangers(node, 1, 0, 1)
    if is_stale:
        assert scanned(wsctl, status=5) == []
        proxy.logs_reach = inf
    assert scanned(wsctl) == hashes


@pytest.mark.parametrize("paying", [paid, paid_among_strangers])
@pytest.mark.parametrize("is_stale", [lambda ask: len(ask["topics"]) == 3, lambda ask: crc32(repr(ask).encode()) % 2])
def test_stale_and_fresh_replicas_behind_one_url_hide_nothing(wsctl, node, proxy, checked, paying, is_stale):
    checked()
    hashes = paying(node, 1, 0, 2, 1, 0, 0, 1, 1)

    def route():
        is_behind = LOGS in proxy.last_request and is_stale(proxy.log_filters[-1])
        proxy.logs_reach = reach if is_behind else inf

    proxy.fault, reach = route, block_of(node, hashes[1])
    found = scanned(wsctl, status=None)
    assert cursor(wsctl) < min((block_of(node, tx) for tx in hashes if tx not in found), default=inf)
    proxy.fault, proxy.logs_reach = lambda: None, inf
    assert found + scanned(wsctl) == hashes


@pytest.mark.parametrize("field", ["logsBloom", "gasUsedRatio"])
def test_a_field_that_a_chain_leaves_at_zero_does_not_excuse_an_empty_answer(wsctl, node, proxy, checked, field):
    checked()
    proxy.leaves_at_zero, proxy.logs_reach = [field], node.final_block()
    node.send(), node.mine(3)
    hashes = paid(node, 1, 0, 2, 1)
    assert scanned(wsctl, status=5) == []
    proxy.logs_reach = inf
    assert scanned(wsctl) == hashes


def test_a_witness_may_come_from_a_block_that_is_not_final(wsctl, node, proxy, checked):
    checked()
    proxy.needs_address = True
    for _ in range(FINALITY + 3):
        node.pay(token=FAKE_USDT, to=STRANGER), node.mine()
    assert (scanned(wsctl), cursor(wsctl)) == ([], node.final_block())


@pytest.mark.parametrize("change", [lambda receipt: [receipt | {"status": "0x0"}], lambda receipt: []])
def test_a_strangers_fee_or_bridged_transfer_does_not_stop_the_scan(wsctl, node, proxy, checked, monkeypatch, change):
    """Some chains log a fee in a transaction that failed, and some list no receipt for a bridge's transfer."""
    checked()
    theirs, post = node.pay(to=STRANGER), node.post
    hashes = paid(node, 1)

    def changing(calls):
        answers = post(calls)
        for call, answer in zip(calls, answers, strict=True):
            if call["method"] == BLOCK_RECEIPTS and answer["result"][0]["transactionHash"] == theirs:
                answer["result"][:1] = change(answer["result"][0])
        return answers

    monkeypatch.setattr(node, "post", changing)
    assert (scanned(wsctl), proxy.calls[BLOCK_RECEIPTS] > 0) == (hashes, True)


def test_a_busy_chain_needs_no_receipts_of_whole_blocks(wsctl, node, proxy, checked):
    checked()
    node.send(("nft", STRANGER, 1)), node.pay(token=FAKE_USDT, to=STRANGER), node.mine()
    hashes = [node.pay()]
    node.mine(), node.pay(token=FAKE_USDT, to=STRANGER), node.finalize()
    number = block_of(node, hashes[0])
    assert scanned(wsctl, f"--from-block {number} --to-block {number}") == hashes
    assert not proxy.calls[BLOCK_RECEIPTS]


@pytest.mark.parametrize("fault", LOST_LOGS)
def test_receipts_without_logs_do_not_hide_what_the_logs_showed(wsctl, node, proxy, checked, fault):
    checked()
    hashes = paid(node, 3)
    proxy.play(fault)
    assert scanned(wsctl, status=5) == []
    proxy.play(None)
    assert scanned(wsctl) == hashes


def test_the_scan_stops_where_a_lagging_replica_ends(wsctl, node, proxy, checked):
    checked()
    early, late = paid(node, 1), paid(node, 1, 0, 1)
    proxy.logs_reach = block_of(node, early[0]) + 1
    assert scanned(wsctl, status=5) == early
    assert cursor(wsctl) < block_of(node, late[0])
    assert rows(wsctl)["scan bsc-mainnet"][0] == "fail"
    proxy.logs_reach = node.final_block()
    assert scanned(wsctl) == late


def lose_once(node, proxy, tx):
    """The first query that covers this payment's block gets all logs but that block's, and later ones get those too."""
    number, asked = block_of(node, tx), []

    def route():
        ours = [
            wanted for wanted in proxy.log_filters[-1:] if len(wanted["topics"]) == 3 and LOGS in proxy.last_request
        ]
        covering = [wanted for wanted in ours if int(wanted["fromBlock"], 16) < number < int(wanted["toBlock"], 16)]
        proxy.logs_lack = [number] if covering and not asked else []
        asked.extend(covering)

    proxy.fault = route
    return asked


def test_a_second_reading_finds_what_one_replica_left_out(wsctl, node, proxy, checked):
    checked()
    hashes = paid_among_strangers(node, 1, 1)
    asked = lose_once(node, proxy, hashes[0])
    assert (scanned(wsctl), len(asked)) == (hashes, 2)


def test_listen_reads_each_block_again_in_its_next_round(wsctl, node, proxy, checked):
    checked()
    hashes = paid_among_strangers(node, 1, 1)
    lose_once(node, proxy, hashes[0])
    Listener(wsctl, "--scan-every", "0.05s")
    eventually(lambda: stored(wsctl) == sorted(hashes))


def test_blocks_that_listen_has_read_only_once_are_not_done(wsctl, node, proxy, checked):
    checked()
    hashes = paid_among_strangers(node, 1)
    lose_once(node, proxy, hashes[0])
    listener = Listener(wsctl, "--scan-every", "2s")
    eventually(lambda: cursor(wsctl) == node.final_block())
    listener.kill()
    assert stored(wsctl) == []
    wsctl("chain scan")
    assert stored(wsctl) == hashes
