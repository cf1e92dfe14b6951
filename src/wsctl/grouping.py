from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def linked(items: Sequence[T], names: Callable[[T], Iterable[Hashable]]) -> list[list[T]]:
    """Groups of items that share a name, directly or through other items. This is a union-find."""
    parents: dict[int, int] = {}
    first_with: dict[Hashable, int] = {}

    def root(place: int) -> int:
        while place in parents:
            place = parents[place]
        return place

    for place, item in enumerate(items):
        for name in names(item):
            if (other := first_with.setdefault(name, place)) != place and root(other) != root(place):
                earlier, later = sorted((root(other), root(place)))
                parents[later] = earlier
    if not parents:
        return [[item] for item in items]
    return [[items[place] for place in group] for group in grouped(range(len(items)), root).values()]
