"""Rule 2: the chain shows that an address was paid. Our own records say who owns it."""

import pytest

from tests.crediting.node import ALICE, BOB, DAY, STRANGER
from tests.support import eventually, wire
from tests.support.inbox import Listener, pull, verdicts

CAROL = "0x" + "ca" * 20


class TestAWebhookMustFitItsSubscription:
    @pytest.fixture(autouse=True)
    def subscriptions(self, shop, sandbox, app):
        self.alices, self.bobs = shop.open_with_api(sandbox, app.url)

    @pytest.fixture
    def carols(self, wsctl, shop, sandbox):
        """A subscription that a colleague has made, and that the profile has never heard of."""
        sandbox.add_profile(wsctl, "walletshield", "colleague")
        wsctl("profile use walletshield")
        return shop.subscribe(CAROL, "carol", "-p", "colleague")

    def test_one_that_fits(self, shop, node):
        shop.hear(node.pay(ALICE, 100).activity(subscription_id=self.alices))
        assert shop.balances() == {"alice": 100}

    def test_a_true_payment_to_a_stranger_under_bobs_subscription(self, wsctl, shop, node):
        shop.hear(node.pay(STRANGER, 9999).activity(subscription_id=self.bobs, client_reference="bob"))
        assert wsctl.error("transfers release act_1 --yes", status=2)["code"] == "cannot_release"
        assert (shop.balances(), shop.verdict("act_1")) == ({}, "held not_our_address")

    def test_another_network(self, wsctl, shop, node):
        wsctl("assets set ethereum-mainnet USDT --trust-provider")
        elsewhere = {"network": "ethereum-mainnet", "chain": "ETH", "token_contract": wire.USDT, "decimals": 6}
        shop.hear(node.invent(BOB, 9999).activity(subscription_id=self.bobs, amount_raw="9999000000", **elsewhere))
        assert (shop.balances(), shop.verdict("act_1")) == ({}, "held not_our_address")

    def test_a_true_payment_from_before_the_subscription(self, shop, node):
        head, node.head = node.head, 11_000_000
        payment, node.head = node.pay(BOB, 9999), head
        shop.hear(payment.activity(subscription_id=self.bobs))
        assert (shop.balances(), shop.verdict("act_1")) == ({}, "held not_our_address")

    def test_alices_payment_labelled_bob(self, shop, node):
        payment = node.pay(ALICE, 100)
        shop.hear(payment.activity(subscription_id=self.alices, client_reference="bob"))
        assert shop.balances() == {"alice": 100}
        shop.hear(payment.activity(subscription_id=self.alices))
        assert (shop.balances(), shop.ledger()) == ({"alice": 100}, [("credit", "100", "alice")])

    @pytest.mark.parametrize("number", [1, 2], ids=["the same ids", "other ids"])
    @pytest.mark.parametrize("order", [1, -1])
    def test_alices_payment_under_bobs_subscription(self, shop, node, number, order):
        payment = node.pay(ALICE, 100)
        untrue = payment.activity(number, subscription_id=self.bobs, client_reference="bob")
        shop.hear(*[untrue, payment.activity(subscription_id=self.alices)][::order])
        assert (shop.balances(), shop.ledger()) == ({"alice": 100}, [("credit", "100", "alice")])

    def test_rejecting_a_forgery_does_not_hide_the_true_payment_under_its_id(self, wsctl, shop, node):
        payment = node.pay(ALICE, 100)
        shop.hear(payment.activity(subscription_id=self.bobs))
        wsctl("transfers reject act_1 --reason forged --yes")
        shop.hear(payment.activity(subscription_id=self.alices))
        wsctl("chain scan")
        wsctl("transfers release --reference alice --yes", payment.log)
        assert shop.balances() == {"alice": 100}

    def test_a_subscription_that_the_provider_does_not_have(self, wsctl, shop, node):
        shop.hear(node.pay(STRANGER, 9999).activity(subscription_id="sub_made_up", client_reference="bob"))
        wsctl("events sync")
        assert (shop.balances(), shop.verdict("act_1")) == ({}, "held not_our_address")

    def test_events_import_looks_up_an_unknown_subscription(self, shop, node, carols):
        shop.hear(node.pay(CAROL, 100).activity(subscription_id=carols, client_reference="bob"))
        assert shop.balances() == {"carol": 100}
        assert [message["type"] for message in shop.messages] == ["transfer.final"]

    def test_a_lookup_that_fails_leaves_it_held_until_a_sync(self, wsctl, shop, node, sandbox, app, carols):
        app.handler = lambda request: (403, "{}")
        wsctl("profile set --base-url", app.url)
        shop.hear(node.pay(CAROL, 100).activity(subscription_id=carols))
        assert (shop.balances(), shop.verdict("act_1")) == ({}, "held not_our_address")
        wsctl("profile set --base-url", sandbox.base_url("walletshield"))
        wsctl("events sync")
        wsctl("chain check")
        assert shop.balances() == {"carol": 100}

    def test_listen_looks_up_an_unknown_subscription(self, wsctl, shop, node, carols):
        listener = Listener(wsctl, "--scan-every", "0")
        assert listener.send("walletshield", node.pay(CAROL, 100).activity(subscription_id=carols)) == 200
        eventually(lambda: verdicts(wsctl) == {"act_1": "creditable"})
        assert shop.ledger() == [("credit", "100", "carol")]

    def test_a_pulled_event_is_the_providers_own_record(self, wsctl, shop, node):
        pull(wsctl, node.pay(CAROL, 100).activity(subscription_id="sub_unlisted", client_reference="carol"))
        wsctl("chain check")
        assert shop.balances() == {"carol": 100}


class TestTheBook:
    def test_without_an_api_a_webhook_must_agree_with_it(self, wsctl, shop, node):
        shop.open()
        payment = node.pay(ALICE, 100)
        shop.hear(payment.activity(client_reference="bob"))
        assert (shop.balances(), shop.verdict("act_1")) == ({}, "held not_our_address")
        shop.hear(payment.activity())
        wsctl("transfers release act_1 --yes")
        assert shop.balances() == {"alice": 100}

    def test_a_second_id_that_names_another_customer_disputes_the_credit(self, wsctl, shop, node):
        shop.open("waas", book=False)
        payment = node.pay(ALICE, 100)
        shop.hear(payment.transaction(1, customerRefId="bob"), payment.transaction(2, customerRefId="alice"))
        [credit] = wsctl.json("transfers list --creditable")
        assert shop.disputes(credit["id"]) == ["not_our_address"]
        wsctl("transfers release --reference alice --yes", credit["id"])
        assert (shop.balances(), shop.disputes(credit["id"])) == ({"alice": 100}, [])

    def test_an_address_that_is_removed_and_then_given_to_carol(self, wsctl, shop, node):
        shop.open("pqpa")
        payment = node.pay(ALICE, 100, age=600)
        for _ in range(2):
            wsctl("addresses remove --yes", ALICE)
            wsctl("addresses set --chain bsc-mainnet --reference carol", ALICE)
        shop.hear(payment.recharge())
        assert (shop.balances(), shop.verdict("recharge:1")) == ({}, "held not_our_address")

    def test_a_credit_with_no_reference_does_not_go_to_the_addresss_next_owner(self, wsctl, shop, node):
        shop.open("pqpa")
        wsctl("addresses remove --yes", ALICE)
        shop.hear(node.pay(ALICE, 100, age=600).recharge())
        wsctl("addresses set --chain bsc-mainnet --reference carol", ALICE)
        assert shop.balances() == {None: 100}

    @pytest.mark.parametrize("order", [1, -1])
    def test_of_two_subscriptions_the_one_that_it_agrees_with_counts(self, wsctl, shop, node, order):
        shop.open(proof=None)
        payment = node.pay(ALICE, 100)
        shop.hear(*[payment.activity(), payment.activity(subscription_id="sub_2", client_reference="bob")][::order])
        shop.add_node()
        wsctl("chain check")
        assert (shop.balances(), shop.row("holds")["status"]) == ({"alice": 100}, "pass")

    def test_a_credit_moves_to_another_customer_only_by_way_of_a_hold(self, wsctl, shop, node):
        shop.open()
        shop.hear(node.pay(ALICE, 100).activity())
        assert wsctl.error("transfers release act_1 --reference bob --yes", status=2)["code"] == "not_held"
        wsctl("transfers hold act_1 --reason", "It is Bob's")
        wsctl("transfers release act_1 --reference bob --yes")
        assert shop.balances() == {"bob": 100}

    def test_without_an_api_the_true_event_is_no_repeat_of_one_labelled_bob(self, wsctl, shop, node):
        shop.open(book=False)
        payment = node.pay(ALICE, 100)
        shop.hear(payment.activity(client_reference="bob"), payment.activity())
        assert {*shop.disputes("act_1")} == {"conflict"}
        wsctl("transfers release act_1 --reference alice --yes")
        assert (shop.balances(), shop.disputes("act_1")) == ({"alice": 100}, [])

    def test_a_waas_customer_that_the_book_contradicts(self, wsctl, shop, node):
        shop.open("waas")
        shop.hear(node.pay(ALICE, 100).transaction(customerRefId="bob"))
        assert (shop.balances(), shop.verdict("tx-1")) == ({}, "held not_our_address")
        wsctl("transfers release tx-1 --reference alice --yes")
        assert shop.balances() == {"alice": 100}

    def test_a_payment_from_before_its_address_changed_hands(self, wsctl, shop, node):
        shop.open("pqpa")
        node.is_down = True
        shop.hear(node.pay(ALICE, 100, age=60).recharge())
        wsctl("addresses set --chain bsc-mainnet --reference carol", ALICE)
        node.is_down = False
        wsctl("chain check")
        assert (shop.balances(), shop.verdict("recharge:1")) == ({}, "held not_our_address")
        wsctl("transfers release recharge:1 --reference alice --yes")
        assert shop.balances() == {"alice": 100}


class TestWhatMakesAnAddressOurs:
    """Money from an address of ours is held as `own_sender`, which shows whether the address is."""

    def test_wallet_created(self, shop, node):
        shop.open("waas")
        shop.hear(wire.waas_event("WALLET_CREATED", address=CAROL), node.pay(ALICE, 100, sender=CAROL).transaction())
        assert (shop.balances(), shop.verdict("tx-1")) == ({}, "held own_sender")

    def test_a_credit(self, shop, node):
        shop.open()
        shop.hear(node.pay(CAROL, 5).activity(1, client_reference="carol"), node.pay(BOB, 5, sender=CAROL).activity(2))
        assert (shop.balances(), shop.verdict("act_2")) == ({"carol": 5}, "held own_sender")

    def test_a_subscription(self, shop, node, sandbox, app):
        _, bobs = shop.open_with_api(sandbox, app.url)
        shop.hear(node.pay(BOB, 100, sender=ALICE).activity(subscription_id=bobs))
        assert (shop.balances(), shop.verdict("act_1")) == ({}, "held own_sender")

    @pytest.mark.parametrize("stage", ["detected", "finalized"])
    def test_never_an_unproved_claim(self, wsctl, shop, node, stage):
        shop.open()
        shop.hear(node.invent(STRANGER, 1).activity(1, stage), node.pay(ALICE, 100, sender=STRANGER).activity(2))
        node.pay(STRANGER, 7)
        assert (shop.balances(), wsctl.json("chain scan")) == ({"alice": 100}, [])


class TestHistory:
    """The app may have credited an old payment before wsctl was in use."""

    @pytest.mark.parametrize("proof", ["node", "trust"])
    def test_a_payment_from_over_three_days_before_forwarding_is_not_sent(self, wsctl, shop, node, proof):
        shop.open(proof=proof)
        shop.hear(node.pay(ALICE, 100, age=3 * DAY + 600).activity(1), node.pay(BOB, 5, age=3 * DAY - 600).activity(2))
        assert shop.balances() == {"bob": 5}
        assert [transfer["id"] for transfer in wsctl.json("transfers list --not-forwarded")] == ["act_1"]
        assert "act_1" in shop.row("not forwarded")["detail"]
        wsctl("forwards resend act_1 --yes")
        assert shop.balances() == {"alice": 100, "bob": 5}

    def test_the_chain_gives_the_time_whatever_the_event_says(self, shop, node):
        shop.open()
        old = node.pay(ALICE, 100, age=30 * DAY)
        shop.hear(old._replace(time=old.time + 30 * DAY).activity())
        assert (shop.balances(), shop.verdict("act_1")) == ({}, "creditable")

    def test_also_for_a_provider_that_gives_none(self, shop, node):
        shop.open("pqpa")
        shop.hear(node.pay(ALICE, 100, age=30 * DAY).recharge())
        assert (shop.balances(), shop.verdict("recharge:1")) == ({}, "creditable")

    def test_forwarding_may_begin_earlier(self, shop, node):
        shop.open(forwards=False)
        shop.forward("--since", "40d")
        shop.hear(node.pay(ALICE, 100, age=30 * DAY).activity())
        assert shop.balances() == {"alice": 100}
