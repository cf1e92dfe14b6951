"""Exact sums. Money that two subscriptions saw counts once, and nothing adds across networks or assets."""

from decimal import Decimal

from msgspec import Struct

from wsctl.inbox.model import Transfer
from wsctl.inbox.repository import transfers
from wsctl.providers.amounts import EXACT, readable, trim
from wsctl.store.database import Database


class Total(Struct):
    """`amount` is of final transfers with no hold. A sum is null if the provider does not give that form."""

    network: str | None
    asset: str | None
    direction: str | None
    count: int = 0
    amount: str | None = None
    amount_raw: str | None = None
    reverted_count: int = 0
    reverted_amount: str | None = None
    reverted_amount_raw: str | None = None
    pending_count: int = 0
    held_count: int = 0
    unknown_count: int = 0
    """Final transfers whose amount the provider has not given."""
    uncreditable_count: int = 0
    """Final incoming transfers that are not creditable, such as a mint, dust or a sweep. They are not in the sum."""

    @property
    def complete(self) -> bool:
        return not (self.held_count or self.unknown_count)

    @property
    def final(self) -> str | None:
        return readable(self.amount, self.amount_raw)

    @property
    def reverted(self) -> str | None:
        return readable(self.reverted_amount, self.reverted_amount_raw)


def totals(db: Database, since: float | None, until: float | None, testnets: bool) -> list[Total]:
    found: dict[tuple[str | None, ...], Total] = {}
    for transfer in transfers.counted(db, since, until):
        if bool(transfer.testnet) == testnets and (transfer.state != "failed" or transfer.hold):
            group = (transfer.network, transfer.asset, transfer.direction)
            _add(found.get(group) or found.setdefault(group, Total(*group)), transfer)
    return [found[group] for group in sorted(found, key=str)]


def _add(total: Total, transfer: Transfer) -> None:
    is_known = transfer.amount is not None or transfer.amount_raw is not None
    if transfer.state == "reverted":
        total.reverted_count += 1
        total.reverted_amount = _plus(total.reverted_amount, transfer.amount)
        total.reverted_amount_raw = _plus(total.reverted_amount_raw, transfer.amount_raw)
    elif transfer.holds and transfer.why_not not in ("dust", "internal"):
        total.held_count += 1
        total.unknown_count += transfer.state == "final" and not is_known
    elif transfer.state == "pending" or transfer.why_not == "awaiting_chain":
        total.pending_count += 1
    elif not is_known:
        total.unknown_count += 1
    elif transfer.direction == "in" and not (transfer.creditable or transfer.testnet):
        total.uncreditable_count += 1
    else:
        total.count += 1
        total.amount = _plus(total.amount, transfer.amount)
        total.amount_raw = _plus(total.amount_raw, transfer.amount_raw)


def _plus(total: str | None, amount: str | None) -> str | None:
    return total if amount is None else trim(f"{EXACT.add(Decimal(total or 0), Decimal(amount)):f}")
