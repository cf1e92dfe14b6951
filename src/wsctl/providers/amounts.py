"""Exact amounts. A uint256 has 78 digits, too many for floats, SQLite and Decimal's default context."""

from collections.abc import Iterable, Mapping
from decimal import MAX_PREC, Context, Decimal

EXACT = Context(prec=MAX_PREC)


def trim(amount: str) -> str:
    """A decimal string without trailing zeros, so that equal amounts are equal text."""
    return amount.rstrip("0").rstrip(".") if "." in amount else amount


def from_raw(raw: int | str, decimals: int) -> str:
    """Smallest units as a decimal string."""
    digits = str(raw)
    if digits[0] == "-":
        return "-" + from_raw(digits[1:], decimals)
    if not decimals:
        return digits
    digits = digits.rjust(decimals + 1, "0")
    return trim(f"{digits[:-decimals]}.{digits[-decimals:]}")


def to_raw(amount: str, decimals: int) -> int:
    return int(EXACT.scaleb(Decimal(amount), decimals))


def readable(amount: str | None, amount_raw: str | None) -> str | None:
    """The amount for display. Smallest units are marked, since they look like a far larger amount."""
    return amount or (amount_raw and f"{amount_raw} raw")


def sums(amounts: Iterable[tuple[str | None, str | None]]) -> dict[str, Decimal]:
    """The exact total of each asset, from pairs of an amount and its asset. Unknown amounts are left out."""
    totals: dict[str, Decimal] = {}
    for amount, asset in amounts:
        if amount:
            name = asset or "of an unknown asset"
            totals[name] = EXACT.add(totals.get(name, Decimal()), Decimal(amount))
    return totals


def in_words(totals: Mapping[str, Decimal]) -> str:
    return " and ".join(f"{trim(f'{total:f}')} {asset}" for asset, total in totals.items()) or "an unknown amount"
