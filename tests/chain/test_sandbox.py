"""The sandbox's nodes agree with its events. This is also where TRON runs from end to end."""

import pytest

from tests.chain.steps import rows
from tests.support import eventually, wire
from tests.support.evm import USDT
from tests.support.inbox import Listener, verdicts
from wsctl.addresses import tron_address

TRON_WALLET = tron_address(b"\x22" * 20)


def watched(wsctl, sandbox, network, url="http://127.0.0.1:9/"):
    address = TRON_WALLET if network.startswith("tron") else wire.WALLET
    wsctl("chain add", network, stdin=f"{sandbox.url}/nodes/{network}")
    endpoint = wsctl.json("webhooks register --url", url)["id"]
    create = f"walletshield subscriptions create --endpoint {endpoint} --network {network} --address {address}"
    return lambda: wsctl.json(f"{create} --reference ann --wait")["id"]


def play(wsctl, sandbox, provider, **where):
    for scenario, amount in (("deposit", "1"), ("reorg", "2"), ("forged", "3"), ("unannounced", "4")):
        sandbox.emit(provider, scenario, amount=amount, **where)

    def settled():
        wsctl("chain scan"), wsctl("chain check", status=None)
        found = {t["amount"]: verdicts(wsctl)[t["id"]] for t in wsctl.json("transfers list")}
        return len(found) == 4 and found["2"] == found["1"].replace("creditable", "not_final") != found["3"] and found

    eventually(lambda: len(wsctl.json("events list")) >= {"walletshield": 4, "pqpa": 9, "waas": 7}[provider])
    return eventually(settled)


@pytest.mark.parametrize("network", ["bsc-mainnet", "tron-mainnet"])
def test_walletshield(wsctl, sandbox, network):
    sandbox.add_profile(wsctl, "walletshield")
    watched(wsctl, sandbox, network, Listener(wsctl, "--scan-every", "0").url)()
    expected = {"1": "creditable", "2": "not_final", "3": "held chain_mismatch", "4": "held unannounced"}
    assert play(wsctl, sandbox, "walletshield") == expected
    assert {transfer["reference"] for transfer in wsctl.json("transfers list")} == {"ann"}
    assert {event["amount"] for event in wsctl.json("api GET /v1/events")["data"]} == {"1", "2"}
    assert len(wsctl.json("deliveries list")) == 3
    assert [total["amount"] for total in sandbox.totals("walletshield")] == ["1"]
    [row] = wsctl.json("chain tx", wsctl.json("transfers list --creditable")[0]["tx_hash"])
    assert (row["amount"], row["symbol"], row["ours"], row["creditable"]) == ("1", "USDT", True, True)
    assert rows(wsctl, "smoke")[f"node {network}"][0] == "pass"


@pytest.mark.parametrize(
    ("provider", "asset", "forged"),
    [
        ("pqpa", f"chain:11 token:50 --chain bsc-mainnet --contract {USDT} --decimals 18", "held chain_mismatch"),
        ("waas", f"ethereum USDT --chain ethereum-mainnet --contract {wire.USDT} --decimals 6", "awaiting_chain"),
    ],
)
def test_the_others(wsctl, sandbox, provider, asset, forged):
    sandbox.add_profile(wsctl, provider)
    chain = wsctl.json(f"assets set {asset}")["chain"]
    wsctl("chain add", chain, stdin=f"{sandbox.url}/nodes/{chain}")
    url = f"{Listener(wsctl, '--scan-every', '0').url}/{provider}/webhook"
    sandbox.set_pqpa_callback(url, None) if provider == "pqpa" else wsctl("webhooks register --url", url)
    found = play(wsctl, sandbox, provider, address=wire.WALLET)
    assert (found["1"], found["3"], found["4"]) == ("creditable", forged, "held unannounced")
    assert wsctl.error("chain scan --gaps", status=2)["code"] == "unsupported"


@pytest.mark.parametrize("network", ["bsc-mainnet", "tron-nile"])
def test_a_scanned_gap_no_longer_fails_reconcile(wsctl, sandbox, network):
    sandbox.add_profile(wsctl, "walletshield")
    watched(wsctl, sandbox, network)()
    sandbox.emit("walletshield", "wallet.balance.reconciled", amount="5000")
    assert rows(wsctl, "reconcile")["collection gaps"][0] == "fail"
    assert [(found["amount"], found["holds"][0]["code"]) for found in wsctl.json("chain scan --gaps")] == [
        ("5000", "unannounced")
    ]
    assert rows(wsctl, "reconcile")["collection gaps"][0] == "pass"
    assert "Scanned 0 blocks" in wsctl("chain scan --gaps").err


def test_gaps_include_the_blocks_before_a_successor(wsctl, sandbox):
    sandbox.add_profile(wsctl, "walletshield")
    subscribe = watched(wsctl, sandbox, "bsc-mainnet")
    stop_block = wsctl.json("walletshield subscriptions stop --yes", subscribe())["stop_block"]
    sandbox.emit("pqpa", "unannounced", amount="7", address=wire.WALLET)
    subscribe()
    scan = wsctl("chain scan --gaps -o json")
    assert [found["amount"] for found in scan.json] == ["7"]
    assert f"from {stop_block + 1} " in scan.err
