from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from wsctl.batches import batched

T = TypeVar("T")
Progress = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]
"""Takes a label and a total, and yields a function that counts steps done."""


def silent(label: str, total: int | None) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda steps: None)


def tracked(items: Iterable[T], progress: Progress, label: str, total: int | None = None) -> Iterator[T]:
    with progress(label, total) as advance:
        for chunk in batched(items, 1000):
            yield from chunk
            advance(len(chunk))
