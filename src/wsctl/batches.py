from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """itertools.batched, which came with Python 3.12."""
    source = iter(items)
    return iter(lambda: list(islice(source, size)), [])
