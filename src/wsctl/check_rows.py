"""A row of a report, and counting problems of which there may be millions."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

MAX_ITEMS = 10_000
_SAMPLED = 5
CheckStatus = Literal["pass", "warn", "fail", "skip"]


class Check(Struct):
    check: str
    status: CheckStatus
    detail: str
    fix: str | None = None
    """The next step, as a command where there is one."""
    items: list[str] = []
    """The findings that `detail` only counts or samples, up to a limit."""
    profile: str | None = None
    cause: str | None = None
    """Tells rows apart when one check reports several problems, such as one row for each missing key."""
    at_stake: str | None = None
    """The largest sum of any one asset that the row is about, where that is known."""


class Sample:
    """Counts every item, and keeps the first `MAX_ITEMS`."""

    def __init__(self, items: Iterable[str] = ()) -> None:
        self.items: list[str] = []
        self.count = 0
        for item in items:
            self.add(item)

    def add(self, item: str) -> None:
        self.count += 1
        if self.count <= MAX_ITEMS:
            self.items.append(item)


def findings(
    name: str, items: Iterable[str] | Sample, status: CheckStatus, found: str, clean: str, fix: str | None = None
) -> Check:
    """A row that passes with the text `clean` if there are no items, or else says `found` and names a few."""
    sample = items if isinstance(items, Sample) else Sample(items)
    if not sample.count:
        return Check(name, "pass", clean)
    more = f" and {sample.count - _SAMPLED} more" if sample.count > _SAMPLED else ""
    detail = f"{found} ({sample.count}): {', '.join(sample.items[:_SAMPLED])}{more}."
    return Check(name, status, detail, fix, sample.items)
