"""Waiting: between requests, and between polls."""

from collections.abc import Iterator

from wsctl import clock


class Pace:
    """Spaces calls evenly, to stay within a provider's quota."""

    def __init__(self, per_minute: float) -> None:
        self._interval = 60 / per_minute
        self._next = 0.0

    def wait(self) -> None:
        clock.sleep(max(0.0, self._next - clock.monotonic()))
        self._next = clock.monotonic() + self._interval


def polling(timeout: float) -> Iterator[None]:
    """Yields at once, then at growing intervals, and a last time when the timeout is over."""
    deadline, interval = clock.monotonic() + timeout, 0.1
    yield
    while (left := deadline - clock.monotonic()) > 0:
        clock.sleep(min(interval, left))
        interval = min(interval * 1.5, 10)
        yield
