"""Rule 1: a credit has a known amount, and rests on the chain, on the operator's trust, or on a person's release."""

import json
import time
from pathlib import Path

import httpx
import pytest

from tests.crediting.node import ALICE, BOB, OTHER_TOKEN, units
from tests.crediting.shop import ASSETS
from tests.support import wire
from tests.support.evm import USDT
from tests.support.sandbox import receiver_running
from wsctl.addresses import tron_address
from wsctl.times import rfc3339

EVENTS = {"walletshield": ("activity", "act_1"), "pqpa": ("recharge", "recharge:1"), "waas": ("transaction", "tx-1")}


def announced(shop, provider, payment):
    """Returns the transfer's id."""
    method, name = EVENTS[provider]
    shop.hear(getattr(payment, method)())
    return name


def manual_credit(raw):
    event = wire.waas_event("MANUAL_DEPOSIT_CREDITED", caseId="case-1", walletId="alice", assetId="USDT", amountRaw=raw)
    return event | {"createdAt": rfc3339(time.time())}


def asset(wsctl, name):
    return next((found for found in wsctl.json("assets list") if f"{found['network']} {found['asset']}" == name), None)


@pytest.mark.parametrize("provider", wire.PROVIDERS)
class TestEachBasis:
    def test_the_chain(self, shop, node, provider):
        shop.open(provider)
        found = shop.transfer(announced(shop, provider, payment := node.pay(ALICE, 100)))
        assert (found["basis"], found["chain_status"], found["chain_ref"]) == ("chain", "verified", payment.log)
        assert shop.balances() == {"alice": 100}

    def test_the_providers_word(self, shop, node, provider):
        shop.open(provider, proof="trust")
        assert shop.transfer(announced(shop, provider, node.pay(ALICE, 100)))["basis"] == "provider"
        assert shop.balances() == {"alice": 100}

    def test_a_person(self, wsctl, shop, node, provider):
        shop.open(provider, proof=None)
        name = announced(shop, provider, node.pay(ALICE, 100))
        assert wsctl.json("transfers release --yes", name)["basis"] == "person"
        assert shop.balances() == {"alice": 100}

    def test_none_on_a_chain_with_no_node(self, shop, node, provider):
        shop.open(provider, proof=None)
        found = shop.transfer(announced(shop, provider, node.invent(ALICE, 9999)))
        assert (found["why_not"], found["basis"], found["chain_status"]) == ("awaiting_chain", None, "waiting")
        assert found["chain_detail"].endswith("`wsctl chain add bsc-mainnet`")
        assert (shop.balances(), shop.ledger()) == ({}, [])


class TestWhatIsLacking:
    @pytest.mark.parametrize("command", ["status", "reconcile"])
    def test_a_report_fails_at_once_with_the_cure(self, wsctl, shop, sandbox, app, command):
        shop.open_with_api(sandbox, app.url)
        wsctl("chain remove bsc-mainnet --yes")
        sandbox.emit("walletshield", "deposit", no_deliver=True, address=ALICE)
        wsctl("events sync")
        row = shop.row("proof", command)
        assert (row["status"], row["fix"]) == ("fail", "wsctl chain add bsc-mainnet -p walletshield")
        assert wsctl.json("transfers list")[0]["id"] in row["detail"]

    def test_a_node_that_comes_later_credits_only_what_was_paid(self, wsctl, shop, node):
        shop.open(proof=None)
        shop.hear(node.pay(ALICE, 100).activity(1), node.invent(BOB, 9999).activity(2))
        shop.add_node()
        wsctl("chain check", status=1)
        assert (shop.balances(), shop.verdict("act_2")) == ({"alice": 100}, "held chain_mismatch")
        assert shop.row("proof") is None

    def test_an_event_that_names_a_network_with_no_node(self, shop, node):
        shop.open()
        elsewhere = {"network": "ethereum-mainnet", "chain": "ETH", "token_contract": wire.USDT}
        shop.hear(node.invent(ALICE, 9999).activity(**elsewhere, decimals=6, amount_raw="9999000000"))
        assert (shop.balances(), shop.verdict("act_1")) == ({}, "awaiting_chain")
        assert shop.row("proof")["fix"] == "wsctl chain add ethereum-mainnet -p walletshield"

    @pytest.mark.parametrize("was_trusted", [False, True])
    def test_after_the_node_is_removed(self, wsctl, shop, node, was_trusted):
        shop.open(proof="trust" if was_trusted else None)
        shop.add_node()
        shop.hear(node.pay(ALICE, 100).activity(1))
        node.is_down = True
        shop.hear(node.invent(BOB, 9999).activity(2))
        wsctl("chain remove bsc-mainnet --yes")
        shop.hear(node.invent(BOB, 9999).activity(3))
        assert [shop.verdict(f"act_{n}") for n in (1, 2, 3)] == ["creditable", "awaiting_chain", "awaiting_chain"]
        assert shop.balances() == {"alice": 100}

    def test_a_pqpa_token_that_nothing_describes(self, shop, node):
        shop.open("pqpa")
        shop.hear(node.invent(ALICE, 9999).recharge(chainTokenId=51))
        assert (shop.balances(), shop.verdict("recharge:1")) == ({}, "awaiting_chain")
        assert shop.row("proof")["fix"].startswith("wsctl assets set chain:11 token:51 --contract")

    def test_a_native_coin_needs_trust_even_beside_a_node(self, wsctl, shop, node):
        shop.open("pqpa")
        wsctl("assets set chain:11 token:1 --chain bsc-mainnet --symbol BNB --decimals 18")
        shop.hear(node.invent(ALICE, 2).recharge(chainTokenId=1))
        assert shop.balances() == {}
        assert "--trust-provider" in shop.transfer("recharge:1")["chain_detail"]
        wsctl("assets set chain:11 token:1 --trust-provider")
        assert "token:1 on chain:11 is still credited on the provider's word" in shop.add_node().err
        assert shop.balances() == {"alice": 2}

    def test_profile_add_says_so(self, wsctl):
        said = wsctl("profile add new --provider walletshield").err
        assert "chain add CHAIN" in said
        assert "assets set NETWORK ASSET --trust-provider" in said

    def test_a_command_with_no_profile_takes_the_providers_word(self, wsctl, node):
        Path("capture.json").write_text(json.dumps(wire.sign("walletshield", node.invent(ALICE, 100).activity())))
        Path("key").write_text(wire.KEYS["walletshield"])
        assert '"creditable": true' in json.dumps(wsctl.json("replay capture.json --key-file key"))


class TestTrust:
    def test_a_node_ends_it(self, wsctl, shop, node):
        shop.open(proof="trust")
        wsctl("assets set tron-mainnet USDT --trust-provider")
        shop.hear(node.pay(ALICE, 100).activity(1))
        assert "USDT on bsc-mainnet is no longer credited on the provider's word" in shop.add_node().err
        assert [asset(wsctl, f"{chain}-mainnet USDT")["trust_provider"] for chain in ("bsc", "tron")] == [False, True]
        shop.hear(node.invent(BOB, 9999).activity(2))
        assert (shop.balances(), shop.verdict("act_2")) == ({"alice": 100}, "held chain_mismatch")

    def test_the_operator_ends_it(self, wsctl, shop, node):
        shop.open(proof="trust")
        shop.hear(node.pay(ALICE, 100).activity(1))
        wsctl("assets set bsc-mainnet USDT --no-trust-provider")
        shop.hear(node.invent(BOB, 9999).activity(2))
        assert (shop.balances(), shop.verdict("act_2")) == ({"alice": 100}, "awaiting_chain")

    def test_it_is_no_way_round_a_contradiction(self, wsctl, shop, node):
        shop.open()
        shop.hear(node.invent(BOB, 9999).activity())
        wsctl("chain remove bsc-mainnet --yes")
        wsctl("assets set bsc-mainnet USDT --trust-provider")
        assert (shop.balances(), shop.verdict("act_1")) == ({}, "held chain_mismatch")


class TestWaas:
    @pytest.mark.parametrize("kind", ["deposit", "manual credit"])
    def test_no_credit_has_a_null_amount(self, wsctl, shop, node, kind):
        shop.open("waas", proof="trust", described=False)
        payment = node.pay(ALICE, 100)
        event = payment.transaction() if kind == "deposit" else manual_credit(units(100)["amount_raw"])
        shop.hear(event)
        [found] = wsctl.json("transfers list")
        assert (found["amount"], found["why_not"]) == (None, "awaiting_chain")
        assert "--decimals" in found["chain_detail"]
        assert wsctl.error("transfers release --yes", found["id"], status=2)["code"] == "cannot_release"
        assert shop.ledger() == []
        wsctl("assets set bsc USDT --decimals 18")
        assert shop.balances() == {"alice": 100}

    def test_a_deposit_with_no_amount_at_all(self, wsctl, shop, node):
        shop.open("waas", proof="trust")
        shop.hear(node.pay(ALICE, 100).transaction(amountRaw=None))
        assert wsctl.error("transfers release tx-1 --yes", status=2)["code"] == "cannot_release"
        assert (shop.verdict("tx-1"), shop.ledger()) == ("held unknown_amount", [])

    def test_a_deposit_with_no_address_and_no_customer(self, wsctl, shop, node):
        shop.open("waas", proof="trust")
        shop.hear(node.pay(ALICE, 100).transaction(address=None))
        assert "--reference" in wsctl.error("transfers release tx-1 --yes", status=2)["hint"]
        assert (shop.balances(), shop.verdict("tx-1")) == ({}, "held not_our_address")
        wsctl("transfers release tx-1 --reference alice --yes")
        assert shop.balances() == {"alice": 100}

    def test_an_entry_for_any_network_serves_only_events_that_name_none(self, wsctl, shop, node):
        shop.open("waas", proof=None, described=False)
        assert "only events that name no network" in wsctl("assets set '*' USDT --decimals 6 --trust-provider").err
        shop.hear(node.pay(ALICE, 1).transaction(1))
        assert (shop.transfer("tx-1")["amount"], shop.verdict("tx-1")) == (None, "awaiting_chain")
        shop.hear(node.pay(BOB, 0).transaction(2, networkKey=None, amountRaw="5000000"))
        assert shop.balances() == {"bob": 5}

    @pytest.mark.parametrize(("decimals", "expected"), [(6, {"alice": 5}), (18, {})])
    def test_a_manual_credit_takes_an_asset_whose_entries_agree(self, wsctl, shop, decimals, expected):
        shop.open("waas", proof=None, described=False)
        wsctl("assets set ethereum USDT --decimals 6 --trust-provider")
        wsctl("assets set other USDT --trust-provider --decimals", decimals)
        shop.hear(manual_credit("5000000"))
        assert shop.balances() == expected

    def test_a_manual_credit_needs_trust_too(self, shop):
        shop.open("waas")
        shop.hear(manual_credit(units(9999)["amount_raw"]))
        assert (shop.balances(), shop.verdict("case-1")) == ({}, "awaiting_chain")


class TestRelease:
    @pytest.mark.parametrize("was_checked", [True, False])
    def test_it_never_credits_what_the_chain_contradicts(self, wsctl, shop, node, was_checked):
        shop.open()
        node.is_down = not was_checked
        shop.hear(node.invent(BOB, 9999).activity())
        node.is_down = False
        assert wsctl.error("transfers release act_1 --yes", status=2)["code"] == "cannot_release"
        assert (shop.balances(), shop.verdict("act_1")) == ({}, "held chain_mismatch")

    def test_the_chain_takes_back_what_a_person_released_while_it_was_away(self, wsctl, shop, node):
        shop.open()
        node.is_down = True
        shop.hear(node.invent(BOB, 9999).activity())
        wsctl("transfers release act_1 --yes")
        assert shop.balances() == {"bob": 9999}
        node.is_down = False
        wsctl("chain check", status=1)
        assert shop.balances() == {}

    @pytest.mark.parametrize("order", [1, -1])
    def test_of_two_versions_the_chain_picks_the_true_one(self, wsctl, shop, node, order):
        shop.open()
        payment, node.is_down = node.pay(ALICE, 100), True
        shop.hear(*[payment.activity(), payment.activity(event_id="evt_untrue", **units(9999))][::order])
        assert wsctl.error("transfers release act_1 --yes", status=2)["code"] == "cannot_release"
        assert shop.balances() == {}
        node.is_down = False
        [untrue] = [event["seq"] for event in wsctl.json("events list") if event["event_id"] == "evt_untrue"]
        assert wsctl.error("transfers release act_1 --yes --use", untrue, status=2)["code"] == "cannot_release"
        wsctl("transfers release act_1 --yes")
        assert (shop.balances(), shop.ledger()) == ({"alice": 100}, [("credit", "100", "alice")])


class TestWhatTheChainMustShow:
    def test_the_events_own_block(self, shop, node):
        shop.open()
        shop.hear(node.pay(ALICE, 100).activity(block_hash="0x" + "bb" * 32))
        assert (shop.balances(), shop.verdict("act_1")) == ({}, "held chain_mismatch")

    def test_a_sender_that_is_not_ours(self, shop, node):
        shop.open("pqpa")
        shop.hear(node.pay(ALICE, 100, sender=BOB).recharge())
        assert (shop.balances(), shop.verdict("recharge:1")) == ({}, "held own_sender")

    def test_the_assets_present_contract(self, wsctl, shop, node):
        shop.open("pqpa")
        node.decimals[OTHER_TOKEN] = 18
        shop.hear(node.pay(ALICE, 100, token=OTHER_TOKEN).recharge())
        assert shop.verdict("recharge:1") == "held chain_mismatch"
        wsctl("assets set chain:11 token:50 --contract", OTHER_TOKEN)
        assert (shop.balances(), shop.verdict("recharge:1")) == ({}, "awaiting_chain")
        wsctl("chain check")
        assert shop.balances() == {"alice": 100}


class TestDecimals:
    @pytest.mark.parametrize(
        ("provider", "words"),
        [
            ("walletshield", "bsc-mainnet USDT --decimals 6"),
            ("pqpa", f"chain:11 token:50 --chain bsc-mainnet --contract {USDT} --decimals 6"),
            ("pqpa", "chain:11 token:50 --chain tron-mainnet --symbol USDT --decimals 18"),
            ("waas", f"ethereum USDT --contract {wire.USDT} --decimals 2"),
        ],
    )
    def test_the_built_in_table_refuses_wrong_ones(self, wsctl, shop, provider, words):
        shop.open(provider, proof=None, described=False)
        before = wsctl.json("assets list")
        assert wsctl.error(f"assets set {words}", status=2)["code"] == "wrong_decimals"
        assert wsctl.json("assets list") == before

    def test_those_that_nothing_can_confirm_get_a_warning(self, wsctl, shop):
        shop.open("pqpa", described=False)
        said = wsctl("assets set chain:11 token:7 --chain bsc-mainnet --decimals 8 --contract", OTHER_TOKEN).err
        assert "could confirm that it has 8 decimals" in said
        assert "does not give its decimals" in shop.add_node().err

    @pytest.fixture(params=["bsc-mainnet", "tron-mainnet"])
    def token(self, request, shop, node, sandbox):
        """A profile with no node, the words that describe a token with 8 decimals, and a node's chain and URL."""
        shop.open("pqpa", proof=None, described=False, book=False)
        node.decimals[OTHER_TOKEN], contract = 8, tron_address(bytes.fromhex(OTHER_TOKEN[2:]))

        def tron(asked):
            call = json.loads(asked.body)
            if asked.path.endswith("/triggerconstantcontract"):
                is_known = (call["contract_address"], call["function_selector"]) == (contract, "decimals()")
                return 200, json.dumps({"constant_result": [f"{8:064x}" * is_known]})
            return 200, httpx.post(f"{sandbox.url}/nodes/tron-mainnet{asked.path}", json=call, trust_env=False).text

        with receiver_running(tron) as server:
            address, url = (OTHER_TOKEN, node.url) if request.param == "bsc-mainnet" else (contract, server.url)
            yield f"{ASSETS['pqpa']} --chain {request.param} --contract {address}", request.param, url

    def test_assets_set_asks_the_contract(self, wsctl, token):
        words, chain, url = token
        wsctl("chain add", chain, stdin=url)
        refused = wsctl.error(f"assets set {words} --decimals 6", status=2)
        assert (refused["code"], asset(wsctl, ASSETS["pqpa"])) == ("wrong_decimals", None)
        assert "--decimals 8" in refused["hint"]
        assert wsctl.json(f"assets set {words}")["decimals"] == 8

    def test_chain_add_asks_the_contract(self, wsctl, token):
        words, chain, url = token
        wsctl(f"assets set {words} --decimals 6 --trust-provider")
        assert wsctl.error("chain add", chain, stdin=url, status=2)["code"] == "wrong_decimals"
        assert (wsctl.json("chain list"), asset(wsctl, ASSETS["pqpa"])["trust_provider"]) == ([], True)
        wsctl(f"assets set {words} --decimals 8")
        wsctl("chain add", chain, stdin=url)

    def test_chain_add_fills_in_missing_ones(self, wsctl, token):
        words, chain, url = token
        assert wsctl.json(f"assets set {words}")["decimals"] is None
        wsctl("chain add", chain, stdin=url)
        assert asset(wsctl, ASSETS["pqpa"])["decimals"] == 8
