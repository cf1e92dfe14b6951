"""Which deposit pays which order, among those that share an address or a reference. This is pure code.

Deposits are taken in the order in which they occurred. Each goes to the one order that it fits best, and where several
fit equally well it goes to none.
"""

from collections.abc import Container, Iterator, Sequence
from decimal import Decimal
from heapq import heappop, heappush
from itertools import chain, islice
from math import inf
from typing import Literal

from msgspec import Struct

from wsctl.providers.amounts import EXACT, trim

Status = Literal["paid", "underpaid", "overpaid", "late", "pending", "unpaid", "ambiguous", "unmatched"]
_ZERO = Decimal(0)
_DOUBTS_LISTED = 20


class Deposit(Struct, gc=False):
    id: str
    amount: Decimal | None
    at: float
    chains: tuple[str | None, str | None]
    """The chain, and the provider's word for it."""
    reference: str | None
    is_creditable: bool
    """If not, it is on its way or held."""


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
    awaited: tuple[str, ...] = ()
    doubted: tuple[str, ...] = ()
    """Deposits that may be for it, or for another."""


class OrderOutcome(Struct, gc=False):
    order_id: str | None
    status: Status
    expected: str | None
    received: str | None
    transfer_ids: Sequence[str]


class _Pool:
    """Orders in one stage of their life. One address may serve thousands, so they are found by what they still lack."""

    def __init__(self) -> None:
        self.all: dict[Order, None] = {}
        self._by_amount: dict[Decimal, dict[Order, None]] | None = None
        """Made once there is a choice, which at most addresses is never."""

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

    def choices(self, amount: Decimal | None) -> tuple[dict[Order, None], ...]:
        """The better ones first."""
        if amount is None or len(self.all) < 2:
            return (self.all,)
        if self._by_amount is None:
            self._by_amount = {}
            for order in [*self.all]:
                self.add(order)
        return self._by_amount.get(amount, {}), self.all


def _exact_amounts(order: Order) -> set[Decimal]:
    return {order.amount, EXACT.subtract(order.amount, order.received)}


class _Matching:
    def __init__(self, orders: Sequence[Order], tolerance: Decimal) -> None:
        self._tolerance, self._references = tolerance, {order.reference for order in orders} - {None}
        self._coming = sorted(orders, key=lambda order: order.created_at, reverse=True)
        self._expiring: list[tuple[float, int, Order]] = []
        self._pools = self._open, self._closed, self._finished = _Pool(), _Pool(), _Pool()
        """Unpaid and in time; either paid or expired; both."""
        self._pool_of: dict[Order, _Pool] = {}

    def place(self, deposit: Deposit) -> None:
        self._advance(deposit.at)
        for pool in self._pools:
            for candidates in pool.choices(deposit.amount):
                fitting = (order for order in reversed(candidates) if _fits(order, deposit, self._references))
                if len(found := [*islice(fitting, 2)]) == 1:
                    pool.remove(found[0])
                    _assign(found[0], deposit)
                    self._file(found[0], deposit.at)
                elif found:
                    _doubt(chain(found, fitting), deposit)
                if found:
                    return

    def _advance(self, now: float) -> None:
        while self._coming and self._coming[-1].created_at <= now:
            order = self._coming.pop()
            self._file(order, now)
            heappush(self._expiring, (order.expires_at, id(order), order))
        while self._expiring and self._expiring[0][0] < now:
            order = heappop(self._expiring)[2]
            self._pool_of[order].remove(order)
            self._file(order, now)

    def _file(self, order: Order, now: float) -> None:
        pool = self._pool_of[order] = self._pools[
            _is_paid(order.received, order, self._tolerance) + (order.expires_at < now)
        ]
        pool.add(order)


def _fits(order: Order, deposit: Deposit, references: Container[str | None]) -> bool:
    """At an address, a reference that some order has keeps the deposit from the orders with another."""
    is_anothers = deposit.reference in references and order.reference not in (None, deposit.reference)
    return order.created_at <= deposit.at and not is_anothers and (order.chain is None or order.chain in deposit.chains)


def _assign(order: Order, deposit: Deposit) -> None:
    if deposit.amount is None:
        order.doubted += (deposit.id,)
    elif not deposit.is_creditable:
        order.awaited += (deposit.id,)
    else:
        order.received, order.paid_by = EXACT.add(order.received, deposit.amount), (*order.paid_by, deposit.id)
        order.in_time = order.received if deposit.at <= order.expires_at else order.in_time


def _doubt(newest_first: Iterator[Order], deposit: Deposit) -> None:
    """Among thousands, it stops at an order whose list is full: the older ones have seen the same deposits."""
    for number, order in enumerate(newest_first):
        if len(order.doubted) < _DOUBTS_LISTED:
            order.doubted += (deposit.id,)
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
        elif orders and _fits(orders[0], deposit, ()):  # most orders have an address of their own
            _assign(orders[0], deposit)
    shown: set[str] = set()
    for order in orders:
        status, more = _status(order, tolerance)
        shown.update(ids := (*order.paid_by, *more))
        yield OrderOutcome(order.id, status, _text(order.amount), _text(order.received), ids)
    for deposit in deposits:
        if deposit.is_creditable and deposit.id not in shown and period[0] <= deposit.at <= period[1]:
            received = None if deposit.amount is None else _text(deposit.amount)
            yield OrderOutcome(None, "unmatched", None, received, (deposit.id,))


def _status(order: Order, tolerance: Decimal) -> tuple[Status, tuple[str, ...]]:
    """With the deposits that explain it, beside those that pay it."""
    if _is_paid(order.in_time, order, tolerance):
        return "overpaid" if order.received > order.amount else "paid", ()
    if _is_paid(order.received, order, tolerance):
        return "late", ()
    if order.doubted:
        return "ambiguous", order.doubted
    return "pending" if order.awaited else "underpaid" if order.received else "unpaid", order.awaited


def _is_paid(amount: Decimal, order: Order, tolerance: Decimal) -> bool:
    return bool(amount) and EXACT.add(amount, tolerance) >= order.amount


def _text(amount: Decimal) -> str:
    return trim(f"{amount:f}")
