"""Counting problems of which there may be millions."""

from collections.abc import Iterable

MAX_ITEMS = 10_000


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
