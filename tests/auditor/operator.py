"""The person on call. They can look up who really paid, but only for what wsctl brings to their notice."""

from contextlib import suppress

from wsctl.errors import UsageError
from wsctl.forwarding import app as forwarding
from wsctl.inbox.repository import policy, transfers
from wsctl.inbox.rulings import rule
from wsctl.money.model import CHAIN_SCAN
from wsctl.money.rulings import RulingRequest

_TRUE_NAMES = {
    ("bsc-mainnet", "USDT"),
    ("bsc", "USDT"),
    ("bsc", "BNB"),
    ("chain:11", "token:50"),
    ("chain:11", "token:1"),
}


class Operator:
    def __init__(self, world):
        self._world = world
        self.under_review, self.sanctioned = set(), set()
        """The transactions whose payments are to be held for now, and to be rejected."""

    def rule(self, account, action, transfer, **options):
        self._world.tell(f"  {account.name}: {action} {transfer.credit_key} {options or ''}")
        request = RulingRequest(action, transfer.credit_key, "because", **options)
        after = rule(account.profile, [request], lambda plan: True).effects[0].after
        account.decide_marked()
        return after

    def stop(self, action, payment):
        """Hold or reject all that a transaction paid, in every profile that knows of it."""
        (self.under_review if action == "hold" else self.sanctioned).add(payment.tx)
        for account in self._world.accounts:
            for transfer in [*transfers.find(account.db, tx_hash=payment.tx)]:
                if transfer.counted and transfer.direction == "in" and self._world.true_payment(transfer):
                    with suppress(UsageError):  # it was reverted, or is rejected by now
                        self.rule(account, action, transfer)
                        if (transfer.network, transfer.asset) in _TRUE_NAMES:  # else it is a ruling on other money
                            self._world.audit.note_stop(account, self._world.true_payment(transfer))

    def release_carelessly(self, account):
        """`release --yes` on whatever the chain contradicts, or has to choose a version of."""
        for transfer in [*transfers.find(account.db, held=True)]:
            is_about_money = any("on amount" in hold.detail or "on tx_hash" in hold.detail for hold in transfer.holds)
            if transfer.chain_status == "contradicted" or (is_about_money and len(transfer.holds) == 1):
                with suppress(UsageError):
                    self.rule(account, "release", transfer)

    def end_waits(self, account):
        """Release the true deposits that wait, without the chain's word."""
        for transfer in [*transfers.find(account.db, why_not="awaiting_chain")]:
            payment = self._world.true_payment(transfer)
            if payment and transfer.symbol == "USDT" and transfer.chain and self._may_credit(payment):
                with suppress(UsageError):
                    self.rule(account, "release", transfer, reference=payment.customer)

    def work_queue(self, account):
        """Returns how many rulings that took."""
        queue = [*transfers.disputed(account.db), *transfers.find(account.db, needs_a_person=True)]
        current = (next(iter(transfers.with_seqs(account.db, [transfer.seq]))) for transfer in queue)
        return sum(self._settle(account, t) for t in current if t.disputes or t.why_not in ("held", "not_final"))

    def compare_books(self, app):
        """`reconcile --against`, after a restore: resend what the app lacks, and take back what was sanctioned."""
        in_app = {log or key for key, log, *_ in app.credits()}
        for account in self._world.accounts:
            if policy.load(account.db).restored_at:
                policy.note_comparison(account.db, 0)
                credited = transfers.find(account.db, creditable=True)
                missing = [t.seq for t in credited if t.told and not {t.chain_ref, t.credit_key} & in_app]
                forwarding.resend(account.profile, missing, lambda count: None)
        for key, log, *_ in app.credits():
            if log and log.split(":")[1][2:] in self.sanctioned:
                app.take_back(key)

    def _may_credit(self, payment):
        is_stopped = payment.tx in self.under_review | self.sanctioned
        return payment.customer and not is_stopped and payment not in self._world.history

    def _settle(self, account, transfer):
        payment = self._world.true_payment(transfer)
        if not (transfer.holds or transfer.disputes):
            return False
        if payment is None:
            is_forgery = transfer.chain_status == "contradicted" and account.is_set_up
            return is_forgery and bool(self.rule(account, "reject", transfer))
        if not self._may_credit(payment) or not (transfer.chain_status == "verified" or payment.contract is None):
            return False
        self._world.audit.note_release(account, payment)
        for options in ({}, {"separate": True}):
            try:
                return bool(self.rule(account, "release", transfer, reference=payment.customer, **options))
            except UsageError as refusal:
                if refusal.code != "may_be_credited" or self._is_credited_unproved(account, payment):
                    assert transfer.subscription_id != CHAIN_SCAN or refusal.code == "may_be_credited", refusal
                    assert not transfer.disputes, refusal
                    return False
        return False

    def _is_credited_unproved(self, account, payment):
        credited = transfers.find(account.db, tx_hash=payment.tx, creditable=True)
        return any(not t.chain_ref and self._world.true_payment(t) is payment for t in credited)
