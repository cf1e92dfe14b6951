"""Exact amounts. A uint256 has 78 digits, too many for floats, SQLite and Decimal's default context."""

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
