"""What the payments in one transaction say about each other."""

from collections.abc import Hashable, Iterable, Sequence

from wsctl.addresses import plain
from wsctl.grouping import grouped
from wsctl.money.judging import Money
from wsctl.money.model import Ruling
from wsctl.money.payments import Payment
from wsctl.money.proof import Version
from wsctl.providers.events import Facts


class Neighbours:
    """The payments are indexed once, since a transaction may pay thousands."""

    def __init__(self, tx: str = "", payments: Iterable[Payment] = ()) -> None:
        self.outgoing: set[Hashable] = set()
        """The `log_of` key of each of our own outgoing transfers in this transaction."""
        self.in_block: dict[tuple[str | None, str], list[Payment]] = {}
        """The final payments, by network and by the block that they name."""
        self.on_log: dict[Hashable, dict[Payment, None]] = {}
        """The final deposits, by the log that they name."""
        self.rulings: dict[Money, list[tuple[Payment, Ruling]]] = {}
        """The holds and rejections that people have put on this money."""
        self.unsettled: dict[Money, list[Payment]] = {}
        """The payments that claim this money, and that their provider does not call a final deposit."""
        self.verified: dict[Money, list[Payment]] = {}
        """The final deposits that claim this money, and that the chain agrees with."""
        for payment in payments:
            for version, ruling in payment.ruled_out():
                self.rulings.setdefault(version.money, []).append((payment, ruling))
            for version in [payment.version] if payment.credit else payment.versions:
                if version.tx == payment.version.tx == tx:
                    self._add(payment, version)

    def _add(self, payment: Payment, version: Version) -> None:
        facts, state = version.facts, payment.state
        if payment.is_finding:
            return
        if facts.direction == "in" and not (state == "final" and is_definite_deposit(payment)):
            self.unsettled.setdefault(version.money, []).append(payment)
        if payment.rejected:
            return
        if facts.direction == "out" and state in ("pending", "final"):
            self.outgoing.add(log_of(version))
        if state == "final" and version.is_verified and version.is_deposit:
            self.verified.setdefault(version.money, []).append(payment)
        # A deposit that has no proof may be forged, so it must not cast doubt on others.
        if state == "final" and (payment.basis or facts.direction != "in"):
            if block := block_of(facts):
                self.in_block.setdefault((facts.network, block), []).append(payment)
            if facts.direction == "in" and facts.event_index is not None:
                self.on_log.setdefault(log_of(version), {})[payment] = None


ALONE = Neighbours()


def neighbours_of(payments: Sequence[Payment]) -> dict[str, Neighbours]:
    """For each transaction that has more than one payment."""
    by_transaction = grouped(payments, lambda payment: payment.version.tx)
    for payment in payments:
        for tx in {version.tx for version, _ in payment.ruled_out()} - {payment.version.tx} if payment.rulings else ():
            by_transaction.setdefault(tx, []).append(payment)
    return {tx: Neighbours(tx, group) for tx, group in by_transaction.items() if tx and len(group) > 1}


def is_definite_deposit(payment: Payment) -> bool:
    """The provider calls it a plain transfer, not a mint, and its status is not provisional."""
    is_certain = payment.context.credit_confirmed or not payment.latest(payment.claims).provisional
    return is_certain and payment.version.facts.kind in (None, "transfer")


def log_of(version: Version) -> Hashable:
    """The log within its transaction, in the provider's words. The address stands in for a missing event index."""
    facts = version.facts
    return facts.network, version.address if facts.event_index is None else facts.event_index


def block_of(facts: Facts) -> str:
    return " ".join(plain(str(part)) for part in (facts.block_number, facts.block_hash) if part is not None)
