"""Payments that more than one profile has seen."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple, TypeVar

from wsctl.addresses import bare_hash, plain
from wsctl.errors import CheckFailed
from wsctl.grouping import grouped
from wsctl.inbox.model import Inbox
from wsctl.inbox.repository import ledger, transfers
from wsctl.money.judging import without_chain
from wsctl.money.model import UPGRADE
from wsctl.providers.amounts import trim
from wsctl.store.database import Database, Row

T = TypeVar("T")
_Sighting = tuple[Database, T]


def _in_several(
    stores: Sequence[Database], rows: Callable[[Database], Iterable[T]], key: Callable[[T], Hashable]
) -> list[list[_Sighting[T]]]:
    """The rows whose key more than one store may have. Hashes are compared first, so that millions fit in memory."""
    seen, shared = set[int](), set[int]()
    for db in stores if len(stores) > 1 else ():
        own = {hash(key(row)) for row in rows(db)}
        shared |= seen & own
        seen |= own
    found = ((db, row) for db in stores if shared for row in rows(db) if hash(key(row)) in shared)
    return [*grouped(found, lambda sighting: key(sighting[1])).values()]


class SharedLogs:
    """A log counts once: in the first profile that credits it, or else in the first that has it."""

    def __init__(self, stores: Sequence[Database]) -> None:
        found = _in_several(stores, transfers.logs, lambda row: row[0])
        self._counted_in = {group[0][1][0]: max(group, key=lambda sighting: sighting[1][1])[0] for group in found}

    def __contains__(self, chain_ref: str | None) -> bool:
        return chain_ref in self._counted_in

    def counts_elsewhere(self, db: Database, chain_ref: str | None) -> bool:
        return self._counted_in.get(chain_ref or "", db) is not db


class Double(NamedTuple):
    """Two profiles credit one payment: the same transaction, address and amount."""

    names: list[tuple[str | None, str]]
    """Each profile, and its id for the transfer."""
    is_one_log: bool
    """Both know the log, so totals count it once."""
    is_one_message: bool
    """Both credits went out under the log's id, so the app was told once."""


def doubles(inboxes: Sequence[Inbox], since: float | None) -> Iterator[Double]:
    def destination(row: Row) -> tuple[str, str]:
        return bare_hash(row[1]), plain(row[2] or "")

    names = {inbox.db: inbox.name for inbox in inboxes}
    for rivals in _in_several([*names], lambda db: transfers.payments(db, since or 0), destination):
        for pair in combinations(rivals, 2):
            (one, first), (other, second) = pair
            amounts = [(trim(a), trim(b)) for a, b in zip(first[3:5], second[3:5], strict=True) if a and b]
            logs = {first[5], second[5]}
            positions = {without_chain(log)[1] for log in logs if log}
            if one is not other and all(a == b for a, b in amounts[:1]) and (None in logs or len(positions) == 1):
                is_one_log = None not in logs and len(logs) == 1
                is_one_message = all(_went_by_log(db, row[6]) for db, row in pair)
                yield Double([(names[db], row[0]) for db, row in pair], is_one_log, is_one_message)


def _went_by_log(db: Database, credit_key: str) -> bool:
    return any(entry.basis == "chain" and entry.actor != UPGRADE for entry in ledger.under(db, [credit_key])[:1])


def refuse_doubles(inboxes: Sequence[Inbox], since: float | None) -> None:
    if not all(double.is_one_log for double in doubles(inboxes, since)):
        message = "Two profiles count one payment, so sums across them are too high."
        hint = "Run `wsctl reconcile --all` to find the payment. If it finds none, the two name one chain differently."
        raise CheckFailed(message, hint, code="seen_twice")
