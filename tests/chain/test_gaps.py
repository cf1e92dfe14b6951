"""Blocks and addresses that neither the provider nor the scan has covered, and the scans that go back for them."""

import time

import pytest

from tests.chain.steps import block_of, cursor, paid, rows, scanned
from tests.chain.test_sandbox import watched
from tests.support import wire
from tests.support.inbox import push
from wsctl.times import rfc3339


@pytest.mark.parametrize("provider", ["walletshield", "pqpa"])
def test_skipped_blocks_fail_the_checks_until_they_are_scanned(wsctl, node, checked, store, provider):
    checked(provider, *store)
    first, (early, late) = cursor(wsctl) + 1, paid(node, 1, 0, 1)
    middle, last = block_of(node, early), node.final_block()
    wsctl("chain check")
    wsctl("chain skip bsc-mainnet --dry-run --to-block", last)
    assert "skipped blocks" not in rows(wsctl)
    wsctl("chain skip bsc-mainnet --yes --to-block", last)
    assert scanned(wsctl) == []
    status, detail = rows(wsctl)["skipped blocks"]
    assert (status, f"bsc-mainnet {first} to {last}" in detail) == ("fail", True)
    assert scanned(wsctl, f"--from-block {first} --to-block {middle}") == [early]
    assert f"bsc-mainnet {middle + 1} to {last}" in rows(wsctl)["skipped blocks"][1]
    assert scanned(wsctl, "--gaps") == [late]
    assert rows(wsctl)["skipped blocks"][0] == "pass"


@pytest.mark.parametrize("is_scanned_ahead", [False, True])
def test_a_new_node_leaves_a_gap_from_where_the_removed_one_stopped(wsctl, node, proxy, checked, is_scanned_ahead):
    checked()
    hashes = paid(node, 1, 0, 0)
    if is_scanned_ahead:
        wsctl("chain scan --from-block", node.final_block())
    wsctl("chain remove bsc-mainnet --yes")
    hashes += paid(node, 1)
    wsctl("chain add bsc-mainnet", stdin=proxy.url)
    assert rows(wsctl)["skipped blocks"][0] == "fail"
    assert scanned(wsctl, "--gaps") == hashes


def test_since_starts_at_the_first_block_of_that_time(wsctl, node, checked):
    hashes, start = [], int(time.time()) + 100
    for minute in range(5):
        node.call("evm_setNextBlockTimestamp", start + 60 * minute)
        hashes += paid(node, 1)
    checked()
    before = cursor(wsctl)
    assert scanned(wsctl, f"--since {rfc3339(start + 3600)}") == []
    assert scanned(wsctl, f"--since {rfc3339(start + 181)}") == hashes[4:]
    assert scanned(wsctl, f"--since {rfc3339(start + 120)}") == hashes[2:4]
    assert scanned(wsctl, "--since 30d") == hashes[:2]
    assert cursor(wsctl) == before
    wsctl("chain scan --since 1d --gaps", status=2)


def test_the_address_of_a_new_waas_wallet_is_scanned(wsctl, node, checked):
    checked("waas")
    address = "0x" + "Ab" * 20
    push(wsctl, "waas", wire.waas_event("WALLET_CREATED", walletId="w1", chainFamily="EVM", address=address))
    hashes = paid(node, 1, to=address)
    assert scanned(wsctl) == hashes


def test_gaps_include_the_blocks_of_an_incomplete_processing_coverage(wsctl, sandbox):
    sandbox.add_profile(wsctl, "walletshield")
    watched(wsctl, sandbox, "bsc-mainnet")()
    sandbox.fault("walletshield", "incomplete-coverage", network="bsc-mainnet")
    [network] = [found for found in wsctl.json("api GET /v1/networks")["data"] if found["network"] == "bsc-mainnet"]
    block = network["processing_coverage"]["first_block"]
    sandbox.emit("pqpa", "unannounced", amount="7", address=wire.WALLET)  # which makes that block final
    assert f"from {block} to {block}" in wsctl("chain scan --gaps").err


def test_gaps_include_what_was_not_final_when_a_subscription_stopped(wsctl, sandbox):
    sandbox.add_profile(wsctl, "walletshield")
    subscription = watched(wsctl, sandbox, "bsc-mainnet")()
    sandbox.emit("pqpa", "unannounced", amount="7", address=wire.WALLET)
    stop_block = wsctl.json("walletshield subscriptions stop --yes", subscription)["stop_block"]
    [found] = wsctl.json("chain scan --gaps")
    assert (found["amount"], found["block_number"] <= stop_block) == ("7", True)
