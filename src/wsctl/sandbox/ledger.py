"""The exact sum of the deposits that are final and not reversed, for a test to compare its own books with."""

from collections import Counter
from typing import Any

from wsctl.providers.amounts import from_raw


class Ledger:
    def __init__(self) -> None:
        self._raw: Counter[tuple[str | None, str, int]] = Counter()
        self._count: Counter[tuple[str | None, str, int]] = Counter()

    def add(self, network: str | None, asset: str, raw: int, decimals: int) -> None:
        """A negative amount takes a deposit back. One of zero is no deposit."""
        self._raw[network, asset, decimals] += raw
        self._count[network, asset, decimals] += (raw > 0) - (raw < 0)

    def totals(self, units: tuple[str, ...]) -> list[dict[str, Any]]:
        """`units` names the forms of an amount that the provider gives. The other is null."""
        return [
            {
                "network": network,
                "asset": asset,
                "amount": from_raw(raw, decimals) if "amount" in units else None,
                "amount_raw": str(raw) if "amount_raw" in units else None,
                "count": self._count[network, asset, decimals],
            }
            for (network, asset, decimals), raw in self._raw.items()
            if raw
        ]
