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

    def root(index: int) -> int:
        while index in parents:
            index = parents[index]
        return index

    for index, item in enumerate(items):
        for name in names(item):
            if (other := first_with.setdefault(name, index)) != index and root(other) != root(index):
                earlier, later = sorted((root(other), root(index)))
                parents[later] = earlier
    if not parents:
        return [[item] for item in items]
    return [[items[index] for index in group] for group in grouped(range(len(items)), root).values()]
