"""Rule 4: a log is paid once, whoever saw it. Only the app outlives a restore and hears every profile."""

from pathlib import Path

import pytest

from tests.crediting.node import ALICE, BOB
from tests.crediting.shop import HANDLERS

each_handler = pytest.mark.parametrize("handler", HANDLERS)


def found(wsctl, payment):
    """Scans, and returns the id of the payment's finding."""
    assert [transfer["id"] for transfer in wsctl.json("chain scan")] == [payment.log]
    return payment.log


def compare(wsctl, *hashes):
    Path("credited.csv").write_text("\n".join(["tx_hash", *hashes]))
    return wsctl.json("reconcile --against credited.csv --since 1d", status=None)


@each_handler
class TestARestore:
    def test_and_then_the_finding_of_a_credited_deposit_is_released(self, wsctl, shop, node):
        shop.open()
        shop.back_up()
        shop.hear((payment := node.pay(ALICE, 100)).activity())
        shop.restore()
        name = found(wsctl, payment)
        assert shop.balances() == {"alice": 100}
        wsctl("transfers release --yes", name)
        assert shop.balances() == {"alice": 100}
        shop.hear(payment.activity())
        assert shop.balances() == {"alice": 100}

    @pytest.mark.parametrize("is_found_again", [False, True])
    def test_and_then_the_webhook_of_a_released_finding_comes(self, wsctl, shop, node, is_found_again):
        shop.open()
        shop.back_up()
        name = found(wsctl, payment := node.pay(ALICE, 100))
        shop.deliver()
        wsctl("transfers release --yes", name)
        assert shop.balances() == {"alice": 100}
        shop.restore()
        if is_found_again:
            found(wsctl, payment)
            assert shop.balances() == {"alice": 100}
        shop.hear(payment.activity())
        assert shop.balances() == {"alice": 100}

    def test_and_then_the_same_webhooks_come_again(self, shop, node):
        shop.open()
        shop.back_up()
        payment = node.pay(ALICE, 100)
        shop.hear(*(events := [payment.activity(1, "detected"), payment.activity()]))
        shop.restore()
        for event in events:
            shop.hear(event)
            assert shop.balances() == {"alice": 100}


class TestTheAppKnowsOfLaterRulings:
    @pytest.fixture
    def held(self, wsctl, shop, node, sandbox, app):
        """The app holds Alice's deposit, and the restored profile calls it creditable."""
        alices, _ = shop.open_with_api(sandbox, app.url)
        shop.hear((payment := node.pay(ALICE, 100)).activity(subscription_id=alices))
        shop.back_up()
        wsctl("transfers hold act_1 --reason review")
        assert shop.row("restore") is None
        shop.restore()
        wsctl("events sync")
        assert (shop.balances(), shop.verdict("act_1")) == ({}, "creditable")
        return payment

    def test_status_warns_until_the_two_are_compared(self, wsctl, shop, held):
        wsctl("reconcile", status=None)
        row = shop.row("restore")
        assert row["status"] == "warn"
        assert "reconcile --against" in row["fix"]
        assert any(row["status"] == "fail" and "act_1" in row["detail"] for row in compare(wsctl, "0x" + "ee" * 32))
        assert shop.row("restore") is None

    @each_handler
    def test_resend_overrules_the_app_only_after_that(self, wsctl, shop, held):
        assert "reconcile --against" in wsctl("forwards resend act_1 --yes").err
        assert shop.balances() == {}
        compare(wsctl, "0x" + "ee" * 32)
        for _ in range(2):
            assert "reconcile --against" not in wsctl("forwards resend act_1 --yes").err
            assert shop.balances() == {"alice": 100}


class TestTwoProfiles:
    @pytest.fixture
    def twice(self, shop, node):
        """WalletShield and PQPA both announce Alice's 100."""
        shop.open("walletshield")
        shop.hear((payment := node.pay(ALICE, 100)).activity())
        shop.open("pqpa")
        shop.hear(payment.recharge())
        return payment

    @each_handler
    def test_they_send_one_message(self, shop, twice):
        assert shop.balances() == {"alice": 100}
        first, second = shop.messages
        assert first["id"] == second["id"]
        assert first["credit_key"] != second["credit_key"]

    @each_handler
    @pytest.mark.parametrize("order", [1, -1])
    def test_one_hears_of_it_and_the_other_finds_it(self, wsctl, shop, node, order):
        shop.open("pqpa")
        shop.open("walletshield")
        payment = node.pay(ALICE, 100)

        def release():
            wsctl("chain scan -p pqpa")
            shop.deliver()
            wsctl("transfers release --yes -p pqpa", payment.log)

        for step in [lambda: shop.hear(payment.activity()), release][::order]:
            step()
            assert shop.balances() == {"alice": 100}

    @each_handler
    def test_both_at_one_provider(self, shop, node):
        payment = node.pay(ALICE, 100)
        for name in ("first", "second"):
            shop.open("walletshield", name)
            shop.hear(payment.activity(1, "detected", subscription_id=name), payment.activity(subscription_id=name))
            assert shop.balances() == {"alice": 100}

    def test_the_handler_keeps_one_row_when_a_later_message_has_its_own_id(self, wsctl, shop, twice):
        wsctl("transfers hold recharge:1 --reason review")
        shop.deliver()
        wsctl("transfers release recharge:1 --yes")
        assert shop.balances() == {"alice": 100}

    def test_totals_count_the_log_once(self, wsctl, shop, node, twice):
        shop.hear(node.pay(BOB, 5).recharge(2))
        assert [(total["count"], total["amount"]) for total in wsctl.json("transfers totals --all")] == [(2, "105")]

    def test_it_pays_one_order(self, wsctl, twice):
        Path("orders.csv").write_text(f"order_id,amount,asset,address\n1,100,USDT,{ALICE}\n")
        assert [row["status"] for row in wsctl.json("orders match orders.csv --all")] == ["paid"]


class TestOneProfile:
    def test_a_second_id_for_a_log_is_a_duplicate(self, shop, node):
        shop.open("pqpa")
        payment = node.pay(ALICE, 100)
        shop.hear(payment.recharge(1), payment.recharge(2))
        assert (shop.balances(), shop.verdict("recharge:2"), len(shop.ledger())) == ({"alice": 100}, "duplicate", 1)

    def test_a_duplicate_stays_one_when_its_asset_is_described_anew(self, wsctl, shop, node):
        shop.open("pqpa")
        payment = node.pay(ALICE, 100)
        shop.hear(payment.recharge(1), payment.recharge(2))
        wsctl("assets remove chain:11 token:50 --yes")
        wsctl("assets set chain:11 token:50 --trust-provider")
        assert len(shop.ledger()) == 1
        assert shop.balances() == {"alice": 100}

    @each_handler
    @pytest.mark.parametrize("is_released", [False, True])
    def test_a_finding_and_its_late_webhook(self, wsctl, shop, node, is_released):
        shop.open()
        name = found(wsctl, payment := node.pay(ALICE, 100))
        assert shop.balances() == {}
        if is_released:
            wsctl("transfers release --yes", name)
            assert shop.balances() == {"alice": 100}
        shop.hear(payment.activity())
        assert (shop.balances(), shop.ledger()) == ({"alice": 100}, [("credit", "100", "alice")])

    def test_a_release_names_a_findings_customer(self, wsctl, shop, node):
        shop.open(book=False)
        wsctl("addresses set --chain bsc-mainnet", ALICE)
        wsctl("transfers release --reference carol --yes", found(wsctl, node.pay(ALICE, 100)))
        assert (shop.balances(), shop.entries()[0]["basis"]) == ({"carol": 100}, "chain")

    @pytest.mark.parametrize("order", [1, -1], ids=["the deposit first", "the finding first"])
    def test_a_deposit_with_no_hash_beside_an_equal_finding(self, wsctl, shop, node, order):
        shop.open("waas")
        shop.hear((payment := node.pay(ALICE, 100)).transaction(txHash=None))
        first, second = ["tx-1", found(wsctl, payment)][::order]
        wsctl("transfers release --yes", first)
        refused = wsctl.error("transfers release --yes", second, status=2)
        assert (refused["code"], shop.balances()) == ("may_be_credited", {"alice": 100})
        assert first in refused["message"]
        assert "--separate" in refused["hint"]
        wsctl("transfers release --separate --yes", second)
        assert shop.balances() == {"alice": 200}

    def test_a_trusted_deposit_with_no_hash_after_its_finding_was_released(self, wsctl, shop, node):
        shop.open("waas")
        wsctl("assets set bsc USDT --trust-provider")
        wsctl("transfers release --yes", found(wsctl, payment := node.pay(ALICE, 100)))
        shop.hear(payment.transaction(txHash=None))
        assert shop.balances() == {"alice": 100}

    def test_equal_findings_in_two_transactions_are_two_payments(self, wsctl, shop, node):
        shop.open()
        for _ in range(2):
            wsctl("transfers release --yes", found(wsctl, node.pay(ALICE, 100)))
        assert shop.balances() == {"alice": 200}
