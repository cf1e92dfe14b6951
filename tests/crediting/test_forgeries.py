"""A forger has the signing key and speaks first. The true deposit must still be paid, once, or reach a person."""

import time
from pathlib import Path

import pytest

from tests.crediting.node import ALICE, BOB, STRANGER
from tests.support.evm import USDT
from wsctl.times import rfc3339


@pytest.mark.parametrize("forged", [(BOB, 9999), (ALICE, 100)])
@pytest.mark.parametrize("proof", ["node", "trust"])
def test_a_rejected_id_is_later_given_to_a_true_deposit(wsctl, shop, node, proof, forged):
    shop.open("pqpa", proof=proof)
    shop.hear(node.invent(*forged).recharge(2))
    wsctl("transfers reject recharge:2 --reason forged --yes")
    shop.hear(node.pay(ALICE, 100).recharge(2))
    assert (shop.balances(), shop.verdict("recharge:2"), shop.row("holds")["status"]) == ({}, "held reused_id", "fail")
    assert wsctl.error("transfers release recharge:2 --use 1 --yes", status=2)["code"] == "rejected"
    wsctl("transfers release recharge:2 --yes")
    assert shop.balances() == {"alice": 100}


def test_rejecting_a_claim_with_no_amount_does_not_reject_what_comes_later(wsctl, shop, node):
    shop.open("waas")
    shop.hear(node.invent(ALICE, 1).transaction(1, "forged", amountRaw=None, address=None, txHash=None))
    [name] = [transfer["id"] for transfer in wsctl.json("transfers list")]
    wsctl("transfers reject --reason forged --yes", name)
    shop.hear(node.pay(ALICE, 100).transaction(1, "true"))
    wsctl("transfers release --yes", name)
    assert shop.balances() == {"alice": 100}


def test_a_rejection_still_follows_its_money_once_the_id_has_gone_to_another(wsctl, shop, node):
    shop.open("pqpa")
    shop.hear((sanctioned := node.pay(BOB, 9999)).recharge(2))
    wsctl("transfers reject recharge:2 --reason sanctions --yes")
    shop.hear(node.pay(ALICE, 100).recharge(2))
    wsctl("transfers release recharge:2 --yes")
    shop.hear(sanctioned.recharge(3))
    assert (shop.balances(), shop.verdict("recharge:3")) == ({"alice": 100}, "held manual")


@pytest.mark.parametrize("id_comes_again", [False, True])
def test_a_restore_does_not_credit_what_was_rejected_before_it_was_checked(wsctl, shop, node, id_comes_again):
    shop.open(proof=None)
    shop.hear(node.pay(ALICE, 100).activity())
    shop.back_up()
    wsctl("transfers reject act_1 --reason sanctions --yes")
    if id_comes_again:
        shop.hear(node.invent(ALICE, 5).activity())
        assert "reused_id" in shop.verdict("act_1")
    shop.restore()
    shop.add_node()
    wsctl("chain check")
    assert (shop.verdict("act_1"), shop.balances()) == ("creditable", {})


def test_the_true_event_can_be_chosen_over_a_credit_of_a_strangers_payment(wsctl, shop, node):
    shop.open("waas", book=False)
    shop.hear(node.pay(STRANGER, 9999).transaction(1, "forged", customerRefId="bob"))
    shop.hear(node.pay(ALICE, 100).transaction(1, "true", customerRefId="alice"))
    [credit] = wsctl.json("transfers list")
    [seq] = [event["seq"] for event in wsctl.json("events list") if event["event_id"] == "true"]
    wsctl(f"transfers release --use {seq} --yes", credit["id"])
    assert shop.balances() == {"alice": 100}


@pytest.mark.parametrize("lie", [{"direction": "out"}, {"event_kind": "mint"}])
def test_a_release_keeps_the_version_that_is_a_deposit(wsctl, shop, node, lie):
    shop.open()
    payment = node.pay(ALICE, 100)
    shop.hear(payment.activity(**lie), payment.activity())
    wsctl("transfers release act_1 --yes")
    assert shop.balances() == {"alice": 100}


@pytest.mark.parametrize("moment", ["2020-01-01T00:00:00Z", "2090-01-01T00:00:00Z"])
def test_an_untrue_time_does_not_move_a_credit_to_another_period(wsctl, shop, node, moment):
    shop.open()
    shop.hear(node.pay(ALICE, 100).activity(block_time=moment, occurred_at=moment))
    assert [transfer["id"] for transfer in wsctl.json("transfers list --since 1d --until 2080-01-01")] == ["act_1"]


def test_a_hold_on_a_disputed_credit_can_be_released(wsctl, shop, node):
    shop.open(proof="trust")
    shop.hear((payment := node.pay(ALICE, 100)).activity())
    shop.add_node()
    wsctl("chain check --since 1d")
    shop.hear(payment.activity(stage="reverted"))
    wsctl("transfers hold act_1 --reason", "To be looked into")
    assert shop.balances() == {}
    wsctl("transfers release act_1 --yes")
    assert shop.balances() == {"alice": 100}


@pytest.mark.parametrize(("age", "verdict"), [(600, "held mined_twice"), (-7200, "creditable")])
def test_a_deposit_with_no_hash_comes_again_with_one(wsctl, shop, node, age, verdict):
    shop.open("pqpa")
    payment = node.pay(ALICE, 7, age=age)
    shop.hear(payment.recharge(1, txHash=None))
    wsctl("transfers release recharge:1 --yes")
    shop.hear(payment.recharge(2))
    assert shop.verdict("recharge:2") == verdict


@pytest.mark.parametrize("handler", ["today", "0.2.0"])
def test_two_profiles_that_name_one_chain_differently_pay_once(wsctl, shop, node):
    payment = node.pay(ALICE, 100)
    shop.open()
    shop.hear(payment.activity())
    shop.open("pqpa", proof=None, described=False, book=False)
    wsctl(f"assets set chain:11 token:50 --chain bsc --contract {USDT} --decimals 18")
    wsctl("chain add bsc --chain-id 56", stdin=node.url)
    shop.hear(payment.recharge())
    assert (shop.verdict("recharge:1"), shop.balances()) == ("creditable", {"alice": 100})
    assert wsctl.error("transfers totals --all", status=1)["code"] == "seen_twice"


def test_a_log_is_not_paid_again_after_its_chain_is_renamed(wsctl, shop, node):
    shop.open("pqpa")
    shop.hear((payment := node.pay(ALICE, 100)).recharge(1))
    wsctl("assets set chain:11 token:50 --chain bsc")
    wsctl("chain add bsc --chain-id 56", stdin=node.url)
    shop.hear(payment.recharge(2))
    assert (shop.verdict("recharge:2"), shop.ledger()) == ("duplicate", [("credit", "100", "alice")])


def test_a_second_profile_names_the_customer_that_the_first_did_not_know(shop, node):
    payment = node.pay(ALICE, 100)
    shop.open("pqpa", book=False)
    shop.hear(payment.recharge())
    shop.open()
    shop.hear(payment.activity())
    assert shop.balances() == {"alice": 100}


def test_a_comparison_that_leaves_out_the_backups_deposits_does_not_end_the_warning(wsctl, shop, node):
    shop.open()
    shop.hear(node.pay(ALICE, 100, age=7200).activity(occurred_at=rfc3339(time.time() - 7200)))
    shop.back_up()
    shop.restore()
    Path("credited.csv").write_text("tx_hash\n")
    for since, is_warned in (("1h", True), ("3h", False)):
        wsctl("reconcile --against credited.csv --since", since, status=None)
        assert bool(shop.row("restore")) == is_warned


@pytest.mark.parametrize("handler", ["today", "0.2.0"])
def test_a_resend_shields_a_credit_that_went_out_under_its_key(wsctl, shop, node):
    shop.open(proof="trust")
    shop.hear((payment := node.pay(ALICE, 100)).activity())
    shop.add_node()
    wsctl("chain check --since 1d")
    wsctl("forwards resend --since 1d --yes")
    shop.open("pqpa")
    shop.hear(payment.recharge())
    assert shop.balances() == {"alice": 100}
