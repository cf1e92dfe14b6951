"""Which deposit pays which order, among those that share an address or a reference. This is pure code.

Deposits are taken oldest first. Each goes to the one order that it fits best, and where several
fit equally well it goes to none.
"""

from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Sequence
from decimal import Decimal
from heapq import heappop, heappush
from itertools import chain, islice
from math import inf
from typing import Literal

from msgspec import Struct

from wsctl.grouping import grouped
from wsctl.providers.amounts import EXACT, trim

Status = Literal["paid", "underpaid", "overpaid", "late", "pending", "unpaid", "ambiguous", "unmatched"]
_ZERO = Decimal(0)
_MAX_AMBIGUOUS = 20
_MOST_TRIED = 20
"""The most candidates tried in a search for a near match, by amount or by time, to keep a busy address quick."""
FARTHEST_ZONE, _HALF_HOUR = 14 * 3600, 1800


class Deposit(Struct, gc=False):
    id: str
    amount: Decimal | None
    at: float
    chains: tuple[str | None, str | None]
    """The chain, and the provider's name for it."""
    reference: str | None
    is_creditable: bool
    """False while it is on its way or held."""


class Order(Struct, eq=False, gc=False):
    id: str
    amount: Decimal
    chain: str | None
    reference: str | None
    created_at: float
    expires_at: float

    received: Decimal = _ZERO
    in_time: Decimal = _ZERO
    paid_by: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()
    ambiguous: tuple[str, ...] = ()
    """Deposits that may be for this order or for another."""


class OrderOutcome(Struct, gc=False):
    order_id: str | None
    status: Status
    expected: str | None
    received: str | None
    transfer_ids: Sequence[str]


class _Pool:
    """Orders in one state. One address may serve thousands, so they are indexed by the amount that they expect."""

    def __init__(self) -> None:
        self.all: dict[Order, None] = {}
        self._by_amount: dict[Decimal, dict[Order, None]] | None = None
        """Built only once there are two orders to choose from, which is rare."""

    def add(self, order: Order) -> None:
        self.all[order] = None
        if self._by_amount is not None:
            for amount in _exact_amounts(order):
                self._by_amount.setdefault(amount, {})[order] = None

    def remove(self, order: Order) -> None:
        del self.all[order]
        if self._by_amount is not None:
            for amount in _exact_amounts(order):
                del self._by_amount[amount][order]

    def expecting(self, amount: Decimal | None) -> Iterable[Order]:
        """The orders whose whole or remaining amount is exactly this, newest first."""
        if amount is None or len(self.all) < 2:
            return [order for order in self.all if amount in _exact_amounts(order)] if amount else ()
        if self._by_amount is None:
            self._by_amount = {}
            for order in [*self.all]:
                self.add(order)
        return reversed(self._by_amount.get(amount, {}))


def _exact_amounts(order: Order) -> set[Decimal]:
    return {order.amount, EXACT.subtract(order.amount, order.received)}


class _Matching:
    def __init__(self, orders: Sequence[Order], tolerance: Decimal) -> None:
        self._tolerance, self._references = tolerance, {order.reference for order in orders} - {None}
        self._not_created = sorted(orders, key=lambda order: order.created_at, reverse=True)
        self._expiring: list[tuple[float, int, Order]] = []
        self._open, self._expired, self._paid, self._paid_and_expired = _Pool(), _Pool(), _Pool(), _Pool()
        self._pool_of: dict[Order, _Pool] = {}

    def place(self, deposit: Deposit) -> None:
        self._advance(deposit.at)
        for candidates in self._best_first(deposit.amount):
            fitting = (order for order in candidates if _fits(order, deposit, self._references))
            found = list(islice(fitting, 2))
            if len(found) == 1:
                self._pool_of[found[0]].remove(found[0])
                _assign(found[0], deposit)
                self._add_to_pool(found[0], deposit.at)
                return
            if found:
                _mark_ambiguous(chain(found, fitting), deposit)
                return

    def _best_first(self, amount: Decimal | None) -> Iterator[Iterable[Order]]:
        """Yields groups of orders that a deposit of this amount may pay, the best fit first.

        An expired order for exactly this amount comes before an open order for another amount. So does a paid one,
        unless the deposit could be part of an open order's amount. Otherwise a late or repeated payment would pay
        someone else's order.
        """
        yield self._open.expecting(amount)
        yield self._expired.expecting(amount)
        for pool in (self._open, self._expired) if amount and self._tolerance else ():
            newest = islice(reversed(pool.all), _MOST_TRIED)
            yield [order for order in newest if 0 < min(_exact_amounts(order)) - (amount or 0) <= self._tolerance]
        # A customer who pays an open order in parts may by chance send the amount of an earlier one.
        may_be_a_part = amount and any(amount < min(_exact_amounts(order)) for order in islice(self._open.all, 2))
        if may_be_a_part:
            yield reversed(self._open.all)
        yield self._paid.expecting(amount)
        yield self._paid_and_expired.expecting(amount)
        yield reversed(self._open.all)
        yield chain(reversed(self._expired.all), reversed(self._paid.all))
        yield reversed(self._paid_and_expired.all)

    def _advance(self, now: float) -> None:
        while self._not_created and self._not_created[-1].created_at <= now:
            order = self._not_created.pop()
            self._add_to_pool(order, now)
            heappush(self._expiring, (order.expires_at, id(order), order))
        while self._expiring and self._expiring[0][0] < now:
            order = heappop(self._expiring)[2]
            self._pool_of[order].remove(order)
            self._add_to_pool(order, now)

    def _add_to_pool(self, order: Order, now: float) -> None:
        paid, expired = _is_paid(order.received, order, self._tolerance), order.expires_at < now
        in_time, too_late = (self._paid, self._paid_and_expired) if paid else (self._open, self._expired)
        pool = self._pool_of[order] = too_late if expired else in_time
        pool.add(order)


def _fits(order: Order, deposit: Deposit, references: Container[str | None]) -> bool:
    """A deposit that has one order's reference cannot pay an order with another reference."""
    for_another = deposit.reference in references and order.reference not in (None, deposit.reference)
    return order.created_at <= deposit.at and not for_another and (order.chain is None or order.chain in deposit.chains)


def _assign(order: Order, deposit: Deposit) -> None:
    if deposit.amount is None:
        order.ambiguous += (deposit.id,)
    elif not deposit.is_creditable:
        order.pending += (deposit.id,)
    else:
        order.received, order.paid_by = EXACT.add(order.received, deposit.amount), (*order.paid_by, deposit.id)
        order.in_time = order.received if deposit.at <= order.expires_at else order.in_time


def _mark_ambiguous(newest_first: Iterator[Order], deposit: Deposit) -> None:
    """Notes the deposit on each order that it may pay. An order lists at most `_MAX_AMBIGUOUS` such deposits.

    Past the newest 1,000 orders, the loop stops at the first whose list is full: older orders were candidates for the
    same deposits, so their lists are probably full too.
    """
    for number, order in enumerate(newest_first):
        if len(order.ambiguous) < _MAX_AMBIGUOUS:
            order.ambiguous += (deposit.id,)
        elif number > 1000:
            return


def match(
    orders: Sequence[Order], deposits: Sequence[Deposit], tolerance: Decimal, period: tuple[float, float] = (-inf, inf)
) -> Iterator[OrderOutcome]:
    """A row for each order, and then one for each creditable deposit of the period that no such row shows."""
    if len(deposits) > 1:
        deposits = sorted(deposits, key=lambda deposit: (deposit.at, deposit.id))
    matching = _Matching(orders, tolerance) if deposits and len(orders) > 1 else None
    for deposit in deposits:
        if matching:
            matching.place(deposit)
        elif orders and _fits(orders[0], deposit, ()):  # Most orders have an address of their own.
            _assign(orders[0], deposit)
    shown: set[str] = set()
    for order in orders:
        status, more = _status(order, tolerance)
        ids = (*order.paid_by, *more)
        shown.update(ids)
        yield OrderOutcome(order.id, status, _text(order.amount), _text(order.received), ids)
    for deposit in deposits:
        if deposit.is_creditable and deposit.id not in shown and period[0] <= deposit.at <= period[1]:
            received = None if deposit.amount is None else _text(deposit.amount)
            yield OrderOutcome(None, "unmatched", None, received, (deposit.id,))


def missed_by_hours(
    orders: Sequence[Order], deposits: Sequence[Deposit], tolerance: Decimal
) -> tuple[Order, Deposit] | None:
    """After `match`: an order not paid in time, and a deposit of its amount that would pay it in another time zone."""
    if not (unpaid := [o for o in orders if o.in_time < o.amount and not _is_paid(o.in_time, o, tolerance)]):
        return None
    spent = {
        name
        for order in orders
        if _is_paid(order.in_time, order, tolerance) and order.in_time <= order.amount
        for name in order.paid_by
    }
    by_amount = grouped((one for one in deposits if one.amount and one.id not in spent), lambda one: one.amount or 0)
    amounts = sorted(by_amount)
    for order in unpaid:
        least = bisect_left(amounts, EXACT.subtract(order.amount, tolerance))
        for amount in amounts[least : least + _MOST_TRIED]:
            if amount > order.amount:
                break
            if deposit := _hours_away(order, by_amount[amount]):
                return order, deposit
    return None


def _hours_away(order: Order, deposits: Sequence[Deposit]) -> Deposit | None:
    first = bisect_left(deposits, order.created_at - FARTHEST_ZONE, key=lambda deposit: deposit.at)
    for deposit in deposits[first : first + _MOST_TRIED]:
        shifts = range(-FARTHEST_ZONE, FARTHEST_ZONE + 1, _HALF_HOUR)
        fitting = [shift for shift in shifts if order.created_at <= deposit.at + shift <= order.expires_at]
        if fitting and 0 not in fitting:
            return deposit
    return None


def _status(order: Order, tolerance: Decimal) -> tuple[Status, tuple[str, ...]]:
    """Also returns the pending or ambiguous deposits that explain the status."""
    if _is_paid(order.in_time, order, tolerance):
        return "overpaid" if order.received > order.amount else "paid", ()
    if _is_paid(order.received, order, tolerance):
        return "late", ()
    if order.ambiguous:
        return "ambiguous", order.ambiguous
    if order.pending:
        return "pending", order.pending
    return "underpaid" if order.received else "unpaid", ()


def _is_paid(amount: Decimal, order: Order, tolerance: Decimal) -> bool:
    return bool(amount) and EXACT.add(amount, tolerance) >= order.amount


def _text(amount: Decimal) -> str:
    return trim(f"{amount:f}")
