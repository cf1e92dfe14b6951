"""Which deposit pays which order, as tables."""

from decimal import Decimal
from itertools import permutations

import pytest

from wsctl.books.matching import Deposit, Order, match


def order(amount, created=0, expires=100, chain=None, reference=None):
    return Decimal(amount), chain, reference, created, expires


def deposit(amount, at=50, reference=None, creditable=True):
    return amount and Decimal(amount), at, ("bsc", "chain:11"), reference, creditable


@pytest.mark.parametrize(
    ("orders", "deposits", "statuses"),
    [
        ([order(10)], [], "unpaid"),
        ([order(10)], [deposit(10)], "paid"),
        ([order(10)], [deposit("9.5")], "paid"),
        ([order(10)], [deposit("9.4")], "underpaid"),
        ([order(10)], [deposit(11)], "overpaid"),
        ([order(10)], [deposit(4), deposit(6, 60)], "paid"),
        ([order(10)], [deposit(10), deposit(10, 60)], "overpaid"),
        ([order(10)], [deposit(10, 100)], "paid"),
        ([order(10)], [deposit(4), deposit(6, 101)], "late"),
        ([order(10)], [deposit(4, 101)], "underpaid"),
        ([order(10)], [deposit(4), deposit(6, creditable=False)], "pending"),
        ([order(10)], [deposit(None)], "ambiguous"),
        ([order(10, created=60)], [deposit(10)], "unpaid unmatched"),
        ([order(10, chain="tron")], [deposit(10)], "unpaid unmatched"),
        ([order(10, chain="chain:11")], [deposit(10)], "paid"),
        ([order(10), order(20)], [deposit(20)], "unpaid paid"),
        ([order(10), order(20)], [deposit(7)], "ambiguous ambiguous"),
        ([order(10), order(10), order(20)], [deposit(10)], "ambiguous ambiguous unpaid"),
        ([order(10), order(20)], [deposit(10), deposit(7, 60)], "paid underpaid"),
        ([order(10), order(20)], [deposit(7), deposit(10, 60), deposit(20, 70)], "paid paid unmatched"),
        ([order(10), order(20)], [deposit(10), deposit(20), deposit(20, 60)], "paid overpaid"),
        ([order(10), order(20, created=55)], [deposit(4), deposit(6, 60)], "paid unpaid"),
        ([order(10), order(10, 200, 300)], [deposit(10, 250)], "unpaid paid"),
        ([order(10), order(20, 200, 300)], [deposit(10, 150)], "late unpaid"),
        ([order(50), order(12, 90, 200)], [deposit(50, 101)], "late unpaid"),
        ([order("50.2"), order(12, 90, 200)], [deposit(50, 101)], "late unpaid"),
        ([order(50), order(70, 90, 200)], [deposit(50, 101)], "late unpaid"),
        ([order(50), order(12, 90, 200)], [deposit(50), deposit(50, 101)], "overpaid unpaid"),
        ([order(50), order(50), order(12, 90, 200)], [deposit(50, 101)], "ambiguous ambiguous unpaid"),
        ([order(10), order(20, 200, 300)], [deposit(10), deposit(10, 210), deposit(10, 220)], "paid paid"),
        ([order(10, reference="a"), order(10, reference="b")], [deposit(10, reference="b")], "unpaid paid"),
        ([order(10**40)], [deposit(10**40 - 1)], "underpaid"),
    ],
)
def test_in_any_order_of_the_rows(orders, deposits, statuses):
    for shuffled in permutations(enumerate(orders)):
        for paid in permutations(enumerate(deposits)):
            found = match(
                [Order(str(n), *o) for n, o in shuffled], [Deposit(str(n), *d) for n, d in paid], Decimal("0.5")
            )
            assert " ".join(row.status for row in sorted(found, key=lambda row: row.order_id or "z")) == statuses
