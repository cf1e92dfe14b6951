"""Exact sums. Money that two subscriptions saw counts once, and nothing adds across networks or assets."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from wsctl.batches import batched
from wsctl.inbox.queries import MOMENT
from wsctl.inbox.records import SELECT_TRANSFERS, load_transfer
from wsctl.inbox.states import Transfer, spokesman
from wsctl.providers.amounts import EXACT, readable, trim
from wsctl.store.database import Database, where
from wsctl.times import within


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
    """Final incoming transfers that are no creditable deposit, such as a mint. They are not in the sum."""

    @property
    def complete(self) -> bool:
        return not (self.held_count or self.unknown_count)

    @property
    def final(self) -> str | None:
        return readable(self.amount, self.amount_raw)

    @property
    def reverted(self) -> str | None:
        return readable(self.reverted_amount, self.reverted_amount_raw)


def sightings(db: Database, since: float | None, until: float | None) -> Iterator[list[Transfer]]:
    """The transfers of each credit key. Most are alone, and those are read in the table's own order."""
    clause, params = where((f"{MOMENT} >= ?", since), (f"{MOMENT} < ?", until))
    with db.snapshot():
        shared = {row[0] for row in db.stream("SELECT id FROM transfers GROUP BY id HAVING count(*) > 1")}
        for transfer in map(load_transfer, db.stream(f"{SELECT_TRANSFERS} {clause}", *params)):
            if transfer.id not in shared:
                yield [transfer]
        for ids in batched(shared, 500):
            rows = db.query(f"{SELECT_TRANSFERS} WHERE id IN ? ORDER BY credit_key", ids)
            for _, same_money in groupby(map(load_transfer, rows), attrgetter("credit_key")):
                group = list(same_money)
                if within(min(transfer.moment for transfer in group), since, until):
                    yield group


def totals(db: Database, since: float | None, until: float | None, testnets: bool) -> list[Total]:
    found: dict[tuple[str | None, ...], Total] = {}
    for transfer in map(spokesman, sightings(db, since, until)):
        if bool(transfer.testnet) == testnets and (transfer.state != "failed" or transfer.hold):
            group = (transfer.network, transfer.asset, transfer.direction)
            _add(found.get(group) or found.setdefault(group, Total(*group)), transfer)
    return [found[group] for group in sorted(found, key=str)]


def _add(total: Total, transfer: Transfer) -> None:
    if transfer.state == "reverted":
        total.reverted_count += 1
        total.reverted_amount = _plus(total.reverted_amount, transfer.amount)
        total.reverted_amount_raw = _plus(total.reverted_amount_raw, transfer.amount_raw)
    elif transfer.hold:
        total.held_count += 1
    elif transfer.state == "pending":
        total.pending_count += 1
    elif transfer.amount is None and transfer.amount_raw is None:
        total.unknown_count += 1
    elif transfer.direction == "in" and not (transfer.payable or transfer.testnet):
        total.uncreditable_count += 1
    else:
        total.count += 1
        total.amount = _plus(total.amount, transfer.amount)
        total.amount_raw = _plus(total.amount_raw, transfer.amount_raw)


def _plus(total: str | None, amount: str | None) -> str | None:
    return total if amount is None else trim(f"{EXACT.add(Decimal(total or 0), Decimal(amount)):f}")
