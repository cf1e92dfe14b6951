"""Rule 3: a credit is an entry in the ledger, and only another entry takes it back."""

import time

import httpx
import pytest

from tests.crediting.node import ALICE, BOB, DAY, OTHER_TOKEN, PAYER, units
from tests.support import free_port, wire
from tests.support.inbox import Listener
from wsctl.times import rfc3339

CREDIT, REVERSAL = ("credit", "100", "alice"), ("reversal", "100", "alice")
OUTGOING = {"direction": "out", "from": ALICE, "to": PAYER}
UNTRUE = {
    "another amount": lambda paid: paid.activity(event_id="evt_untrue", **units(9999)),
    "another amount under the same event id": lambda paid: paid.activity(**units(9999)),
    "another activity id": lambda paid: paid.activity(2),
    "another reference": lambda paid: paid.activity(event_id="evt_untrue", client_reference="bob"),
    "outgoing": lambda paid: paid.activity(event_id="evt_untrue", **OUTGOING),
    "outgoing under another id": lambda paid: paid.activity(2, **OUTGOING),
    "a reversal": lambda paid: paid.activity(1, "reverted"),
    "an unreadable reversal": lambda paid: paid.activity(1, "reverted", block_time=None),
}
each_untrue_event = pytest.mark.parametrize("untrue", UNTRUE.values(), ids=UNTRUE)


@pytest.fixture
def paid(shop, node):
    """Alice's 100, which the chain backs and the app has credited."""
    shop.open()
    shop.hear((payment := node.pay(ALICE, 100)).activity())
    assert shop.balances() == {"alice": 100}
    return payment


class TestSettingsChangeNothing:
    @pytest.mark.parametrize("proof", ["node", "trust"])
    @pytest.mark.parametrize(
        "command",
        [
            "assets set bsc USDT --decimals 2",
            "assets set bsc USDT --min-amount 1000",
            "assets set bsc USDT --testnet",
            "assets set bsc USDT --symbol OTHER",
            "assets set bsc USDT --no-trust-provider",
            f"assets set bsc USDT --contract {wire.ON_BSC['token_contract']}",
            "assets remove bsc USDT --yes",
            f"addresses set {ALICE} --chain bsc-mainnet --reference carol",
            f"addresses set {PAYER} --chain bsc-mainnet --role treasury",
            f"addresses remove {ALICE} --yes",
            "profile set transaction-fields=amount_raw=fee",
        ],
    )
    def test_a_change(self, wsctl, shop, node, proof, command):
        """Nothing knows this token's decimals, so nothing refuses wrong ones."""
        shop.open("waas", proof=proof, described=False)
        wsctl("assets set bsc USDT --chain bsc-mainnet --symbol USDT --decimals 18 --contract", OTHER_TOKEN)
        shop.hear(node.pay(ALICE, 100, token=OTHER_TOKEN).transaction(fee="1"))
        entries, messages = shop.entries(), len(shop.messages)
        wsctl(command)
        wsctl("chain check", status=None)
        assert (shop.balances(), shop.entries(), len(shop.messages)) == ({"alice": 100}, entries, messages)
        assert [shop.transfer("tx-1")[name] for name in ("creditable", "amount", "reference")] == [True, "100", "alice"]

    def test_a_pqpa_address_that_is_given_to_carol(self, wsctl, shop, node):
        shop.open("pqpa")
        shop.hear(node.pay(ALICE, 100).recharge(1))
        wsctl("addresses set --chain bsc-mainnet --reference carol", ALICE)
        shop.hear(node.pay(ALICE, 5, age=-2).recharge(2))
        assert shop.balances() == {"alice": 100, "carol": 5}

    def test_only_a_missing_reference_is_filled_in(self, wsctl, shop, node):
        shop.open("pqpa", book=False)
        shop.hear(node.pay(ALICE, 100).recharge())
        assert shop.balances() == {None: 100}
        wsctl("addresses set --chain bsc-mainnet --reference alice", ALICE)
        assert shop.balances() == {"alice": 100}
        assert shop.ledger() == [("credit", "100", None), ("reversal", "100", None), CREDIT]


class TestWhatTheProviderSaysLater:
    @each_untrue_event
    @pytest.mark.parametrize("is_down", [False, True], ids=["the chain agrees", "the chain cannot say"])
    def test_a_credit_that_the_chain_backs_is_disputed(self, wsctl, shop, node, paid, untrue, is_down):
        node.is_down = is_down
        shop.hear(untrue(paid))
        found = shop.transfer("act_1")
        assert (shop.balances(), shop.ledger()) == ({"alice": 100}, [CREDIT])
        assert (found["state"], found["creditable"], found["holds"], found["amount"]) == ("final", True, [], "100")
        node.is_down = False
        wsctl("chain check", status=None)
        assert (shop.balances(), shop.ledger()) == ({"alice": 100}, [CREDIT])
        assert shop.disputes("act_1")

    @each_untrue_event
    def test_any_other_credit_is_reversed(self, shop, node, untrue):
        shop.open(proof="trust")
        payment = node.pay(ALICE, 100)
        shop.hear(payment.activity(), untrue(payment))
        assert (shop.balances(), shop.ledger()) == ({}, [CREDIT, REVERSAL])

    @pytest.mark.parametrize("event_id", ["evt-1", "evt-untrue"])
    def test_another_waas_hash(self, shop, node, event_id):
        shop.open("waas")
        payment = node.pay(ALICE, 100)
        shop.hear(payment.transaction(), payment.transaction(1, event_id, txHash="0x" + "ee" * 32))
        assert (shop.balances(), shop.ledger()) == ({"alice": 100}, [CREDIT])
        assert ({*shop.disputes("tx-1")}, shop.transfer("tx-1")["tx_hash"]) == ({"conflict"}, payment.tx_hash)

    def test_a_reversal_shows_as_the_providers_word(self, shop, paid):
        shop.hear(paid.activity(1, "reverted"))
        assert [shop.transfer("act_1")[name] for name in ("state", "provider_status")] == ["final", "reverted"]

    def test_a_reversal_that_the_chain_bears_out(self, shop, node, paid):
        node.undo(paid)
        shop.hear(paid.activity(1, "reverted"))
        assert (shop.balances(), shop.ledger(), shop.disputes("act_1")) == ({}, [CREDIT, REVERSAL], [])

    def test_a_made_up_deposit_to_an_exchanges_hot_wallet(self, wsctl, shop, node, paid):
        shop.hear(node.invent(PAYER, 1, sender=BOB).activity(2), node.pay(BOB, 5).activity(3))
        assert shop.balances() == {"alice": 100, "bob": 5}
        wsctl("transfers reject act_2 --reason forged --yes")
        assert (shop.balances(), shop.ledger()) == ({"alice": 100, "bob": 5}, [CREDIT, ("credit", "5", "bob")])

    def test_rejecting_such_a_deposit_helps_where_it_was_trusted(self, wsctl, shop, node):
        shop.open(proof="trust")
        shop.hear(node.pay(ALICE, 100).activity(1), node.invent(PAYER, 1, sender="0x" + "44" * 20).activity(2))
        shop.hear(node.pay(BOB, 5).activity(3))
        assert shop.balances()["alice"] == 100
        wsctl("transfers reject act_2 --reason forged --yes")
        assert shop.balances() == {"alice": 100, "bob": 5}


class TestDisputes:
    @each_untrue_event
    def test_a_release_settles_one_for_the_credit(self, wsctl, shop, paid, untrue):
        shop.hear(untrue(paid))
        assert shop.row("disputes")["status"] == "fail"
        assert "Disputed as" in wsctl("transfers release act_1 --yes").err
        assert (shop.balances(), shop.ledger(), shop.disputes("act_1")) == ({"alice": 100}, [CREDIT], [])
        assert shop.row("disputes")["status"] == "pass"

    @each_untrue_event
    def test_a_rejection_settles_one_against_it(self, wsctl, shop, paid, untrue):
        shop.hear(untrue(paid))
        wsctl("transfers reject act_1 --reason refunded --yes")
        assert (shop.balances(), shop.ledger(), shop.disputes("act_1")) == ({}, [CREDIT, REVERSAL], [])
        assert shop.row("disputes")["status"] == "pass"

    def test_a_credit_that_the_provider_lacks_fails_reconcile(self, wsctl, shop, node, sandbox, app):
        alices, _ = shop.open_with_api(sandbox, app.url)
        shop.hear(node.pay(ALICE, 100).activity(subscription_id=alices))
        with pytest.MonkeyPatch.context() as later:
            later.setattr(time, "time", lambda now=time.time: now() + 1800)
            wsctl("reconcile", status=1)
        row = shop.row("disputes", "reconcile")
        assert (row["status"], shop.disputes("act_1")) == ("fail", ["not_at_provider"])
        assert "act_1" in row["detail"]
        assert shop.balances() == {"alice": 100}

    def test_the_metrics(self, wsctl, shop, node, paid):
        shop.hear(paid.activity(1, "reverted"), wire.activity("finalized", 2), wire.activity("finalized", 3))
        Listener(wsctl, "--scan-every", "0", "--metrics-port", port := free_port())
        text = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
        assert 'wsctl_disputed_credits{profile="walletshield"} 1.0' in text
        assert 'wsctl_unprovable_deposits{profile="walletshield"} 2.0' in text


class TestRulings:
    def test_a_hold_takes_a_credit_back_until_its_release(self, wsctl, shop, paid):
        wsctl("transfers hold act_1 --reason review")
        assert shop.balances() == {}
        wsctl("transfers release act_1 --yes")
        assert (shop.balances(), shop.ledger()) == ({"alice": 100}, [CREDIT, REVERSAL, CREDIT])

    def test_the_chain_takes_a_credit_back(self, wsctl, shop, node, paid):
        node.undo(paid)
        wsctl("chain check act_1", status=1)
        assert (shop.balances(), shop.ledger()) == ({}, [CREDIT, REVERSAL])

    @pytest.mark.parametrize("provider", ["walletshield", "pqpa"])
    @pytest.mark.parametrize("ruling", ["hold", "reject --yes"])
    @pytest.mark.parametrize("was_checked", [False, True])
    def test_one_follows_the_money_to_a_new_id(self, wsctl, shop, node, provider, ruling, was_checked):
        shop.open(provider)
        payment, node.is_down = node.pay(ALICE, 100), not was_checked
        event, name = (payment.recharge, "recharge:") if provider == "pqpa" else (payment.activity, "act_")
        shop.hear(event(1))
        wsctl(f"transfers {ruling} {name}1 --reason sanctioned")
        node.is_down = False
        shop.hear(event(2))
        assert (shop.balances(), wsctl.json("transfers list --creditable")) == ({}, [])
        assert "manual" in shop.verdict(f"{name}2")


class TestRestate:
    @pytest.fixture
    def too_large(self, wsctl, shop, node):
        """Alice paid 100 two days ago and Bob 5 today. Both were credited with 16 decimals, and it now has 18."""
        shop.open("waas", proof="trust", described=False)
        wsctl("assets set bsc USDT --decimals 16")
        shop.hear(node.pay(ALICE, 100).transaction(1, createdAt=rfc3339(time.time() - 2 * DAY)))
        shop.hear(node.pay(BOB, 5).transaction(2))
        wsctl("assets set bsc USDT --decimals 18")
        assert shop.balances() == {"alice": 10000, "bob": 500}

    def test_it_shows_each_difference_and_the_totals_and_asks(self, wsctl, shop, too_large):
        shown = wsctl("transfers restate --since 7d --dry-run")
        assert "amount 10000 → 100" in shown.out
        assert "amount 500 → 5" in shown.out
        assert "10500 USDT now, and to 105 USDT afterwards" in shown.err
        assert wsctl.error("transfers restate --since 7d", status=2)["code"] == "confirmation_required"
        assert (shop.balances(), len(shop.ledger())) == ({"alice": 10000, "bob": 500}, 2)

    def test_it_writes_a_reversal_and_a_new_credit(self, wsctl, shop, too_large):
        before = shop.entries()
        wsctl("transfers restate tx-1 --reason 'Wrong decimals' --yes")
        assert shop.balances() == {"alice": 100, "bob": 500}
        assert (shop.entries()[:2], shop.ledger()[2:]) == (before, [("reversal", "10000", "alice"), CREDIT])
        assert [entry["reason"] for entry in shop.entries()[2:]] == ["Wrong decimals"] * 2
        assert "transfers.restate" in [row["action"] for row in wsctl.json("audit list")]
        assert wsctl.json("transfers restate tx-1 --yes") == []

    def test_since_leaves_older_credits_alone(self, wsctl, shop, too_large):
        wsctl("transfers restate --since 1d --yes")
        assert shop.balances() == {"alice": 10000, "bob": 5}

    def test_a_new_owner(self, wsctl, shop, node):
        shop.open("pqpa")
        shop.hear(node.pay(ALICE, 100).recharge())
        for owner in ("carol", "alice", "carol"):
            wsctl("addresses set --chain bsc-mainnet --reference", owner, ALICE)
            wsctl("transfers restate recharge:1 --yes")
            assert shop.balances() == {owner: 100}

    def test_a_credit_that_is_dust_now(self, wsctl, shop, paid):
        wsctl("assets set bsc-mainnet USDT --min-amount 1000")
        [row] = wsctl.json("transfers restate act_1 --yes")
        assert (row["old_amount"], row["new_amount"], row["why_not"]) == ("100", None, "dust")
        assert (shop.balances(), shop.ledger()) == ({}, [CREDIT, REVERSAL])
        assert wsctl.error("transfers restate act_1 --yes", status=2)["code"] == "not_credited"

    @pytest.mark.parametrize("words", ["", "act_1 --since 1d"])
    def test_it_takes_either_ids_or_a_time(self, wsctl, paid, words):
        assert "either" in wsctl(f"transfers restate {words} --yes", status=2).err


class TestTheLedger:
    def test_an_entry(self, wsctl, shop, paid):
        wsctl("transfers reject act_1 --reason refunded --yes")
        credit, reversal = shop.entries()
        money = {"credit_key": shop.transfer("act_1")["credit_key"], "transfer_id": "act_1", **units(100)}
        money |= {"chain": "bsc-mainnet", "symbol": "USDT", "address": ALICE, "reference": "alice", "basis": "chain"}
        money |= {"chain_ref": paid.log, "profile": "walletshield"}
        for entry in (credit, reversal):
            assert {*entry} == {*money, "seq", "at", "kind", "reason", "actor"}
            assert entry.items() >= money.items()
        assert (credit["kind"], reversal["kind"], reversal["reason"]) == ("credit", "reversal", "refunded")
        assert credit["seq"] < reversal["seq"]
        assert reversal["actor"] == wsctl.json("audit list")[-1]["actor"] != credit["actor"]
        assert "-100" in wsctl("ledger list").out

    def test_by_customer_and_address(self, shop, node, paid):
        shop.hear(node.pay(BOB, 5).activity(2))
        assert shop.ledger("--reference", "alice") == [CREDIT]
        assert shop.ledger("--address", "0x" + BOB[2:].upper()) == [("credit", "5", "bob")]
        assert shop.ledger("--reference", "alice", "--address", BOB) == []
        assert shop.ledger("--limit", 1) == [CREDIT]

    def test_a_closed_period_never_changes(self, wsctl, shop, node, paid):
        time.sleep(0.002)
        end = rfc3339(time.time())
        closed = shop.entries("--until", end)
        wsctl("transfers hold act_1 --reason review")
        shop.hear(node.pay(BOB, 5, age=DAY).activity(2, occurred_at=rfc3339(time.time() - DAY)))
        assert (shop.entries("--until", end), len(closed)) == (closed, 1)
        assert shop.ledger("--since", end) == [REVERSAL, ("credit", "5", "bob")]

    def test_every_profile_in_order_of_time(self, wsctl, shop, node, paid):
        shop.open("pqpa")
        shop.hear(node.pay(BOB, 5).recharge())
        wsctl("transfers hold act_1 --reason review -p walletshield")
        assert [entry["profile"] for entry in shop.entries("--all")] == ["walletshield", "pqpa", "walletshield"]
        assert shop.ledger() == [("credit", "5", "bob")]

    def test_it_outlives_a_restore(self, shop, paid):
        entries = shop.entries()
        shop.back_up()
        shop.restore()
        assert shop.entries() == entries
