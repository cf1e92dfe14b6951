"""`chain add --also`: the next node takes over what one fails, lacks or throttles."""

import pytest

from tests.chain.proxy import BLINDING, INFURA, KEY, LOGS, LOST_LOGS, RECEIPT
from tests.chain.steps import announced, cursor, paid, rows, scanned, stored
from tests.support import eventually
from tests.support.inbox import BACKUP_PASSPHRASE, Listener, restore, verdicts


@pytest.fixture(autouse=True)
def both(wsctl, checked, second, clock):
    checked()
    assert wsctl.json("chain add bsc-mainnet --also", stdin=second.url)["nodes"] == 2
    second.calls.clear(), second.log_filters.clear()


def test_the_second_takes_over_whatever_the_first_does(wsctl, node, proxy, clock):
    for number, fault in enumerate(BLINDING):
        tx, unannounced = paid(node, 2)
        announced(wsctl, node, [tx], number)
        proxy.play(fault)
        clock.sleep(3600)
        began = clock.monotonic()
        assert [row["chain_status"] for row in wsctl.json("chain check")] == ["verified"], fault
        assert scanned(wsctl) == [unannounced], fault
        assert clock.monotonic() - began < 5, fault


@pytest.mark.parametrize("faulty", [0, 1])
@pytest.mark.parametrize(
    "trait", [{"pruned_below": 10**9}, {"logs_reach": 0}, {"logs_cut_at": 1}, {"refused_methods": [LOGS]}], ids=str
)
def test_one_complete_node_is_enough_for_a_scan(wsctl, node, proxy, second, trait, faulty):
    hashes = paid(node, 2, 0, 1)
    vars((proxy, second)[faulty]).update(trait)
    assert scanned(wsctl) == hashes
    assert cursor(wsctl) == node.final_block()


@pytest.mark.parametrize("fault", LOST_LOGS)
def test_one_node_that_has_the_logs_outweighs_one_that_has_lost_them_everywhere(wsctl, node, proxy, second, fault):
    announced(wsctl, node, paid(node, 2)[1:])
    proxy.play(fault)
    proxy.logs_cut_at = 1
    second.play("throttles briefly")
    assert [row["chain_status"] for row in wsctl.json("chain check", status=5)] == ["waiting"]
    second.play(None)
    assert [row["chain_status"] for row in wsctl.json("chain check")] == ["verified"]


def test_the_second_is_spared_receipts_and_does_the_second_reading(wsctl, node, proxy, second):
    announced(wsctl, node, paid(node, 1))
    wsctl("chain check"), wsctl("chain scan")
    assert (proxy.calls[RECEIPT], second.calls[RECEIPT]) == (1, 0)
    assert proxy.log_filters[0] == second.log_filters[0]


def test_what_is_over_the_first_ones_quota_goes_to_the_second(wsctl, node, proxy, clock):
    announced(wsctl, node, paid(node, *[2] * 20))
    proxy.quota, began = INFURA, clock.monotonic()
    assert [row["chain_status"] for row in wsctl.json("chain check")] == ["verified"] * 40
    assert clock.monotonic() - began < 1


@pytest.mark.parametrize("fault", ["HTTP 500", "lags"])
def test_listen_goes_on_with_the_second(wsctl, node, proxy, fault):
    proxy.play(fault)
    listener = Listener(wsctl, "--scan-every", "0.1s")
    tx, unannounced = node.pay(), node.pay()
    node.mine()
    listener.send("walletshield", node.activity(tx))
    eventually(lambda: "not final" in wsctl.json("transfers show act_1")["chain_detail"])
    node.finalize()
    eventually(lambda: verdicts(wsctl)["act_1"] == "creditable" and unannounced in stored(wsctl), seconds=15)


def test_status_names_the_node_that_fails_or_is_behind(wsctl, node, proxy, second):
    assert rows(wsctl)["node bsc-mainnet"][0] == "pass"
    node.mine(100)
    for fault in ("lags", "HTTP 500"):
        proxy.play(fault)
        status, detail = rows(wsctl)["node bsc-mainnet"]
        assert (status, detail.startswith("Node 1: "), KEY in detail) == ("warn", True, False), detail
    second.play("hangs up")
    assert rows(wsctl)["node bsc-mainnet"][0] == "fail"


def test_the_list_of_nodes_survives_a_restore_and_is_replaced_without_also(wsctl, proxy, second):
    assert wsctl.json("chain add bsc-mainnet --also", stdin=second.url)["nodes"] == 2
    wsctl("profile export --out backup", env=BACKUP_PASSPHRASE)
    restore(wsctl, "walletshield", "backup")
    proxy.play("hangs up")
    wsctl("chain scan")
    proxy.play(None)
    assert wsctl.json("chain add bsc-mainnet", stdin=proxy.url)["nodes"] == 1
    proxy.play("hangs up")
    wsctl("chain scan", status=5)
