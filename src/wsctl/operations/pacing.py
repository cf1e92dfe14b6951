"""Waiting: between requests, and between polls."""

import time
from collections.abc import Iterator


class Pace:
    """Spaces calls evenly, to stay within a provider's quota."""

    def __init__(self, per_minute: float) -> None:
        self._interval = 60 / per_minute
        self._next = 0.0

    def wait(self) -> None:
        time.sleep(max(0.0, self._next - time.monotonic()))
        self._next = time.monotonic() + self._interval


def polling(timeout: float) -> Iterator[None]:
    """Yields at once, then at growing intervals, and a last time when the timeout is over."""
    deadline, interval = time.monotonic() + timeout, 0.1
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(interval, left))
        interval = min(interval * 1.5, 10)
        yield
