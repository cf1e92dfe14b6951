"""How fast one node may be asked. Services change their allowances, so this learns the limit from their refusals."""

import time
from threading import Lock
from weakref import WeakValueDictionary

_SLOWEST = 1
_LONGEST_REST = 60
_RECOVERY = 0.998
"""Each answered call shortens the interval by this factor, so a passing limit is forgotten and a lasting one is met
only about once in a hundred calls."""


class Pace:
    def __init__(self, least_interval: float) -> None:
        self._least, self._lock = least_interval, Lock()
        self.interval = least_interval
        """Seconds for each call."""
        self._next_at = self._rest_until = 0.0
        self._refusals = 0

    @property
    def largest_batch(self) -> int:
        """A service may refuse a batch whole if it costs more than a second's allowance."""
        return max(1, int(1 / self.interval)) if self.interval else 10**6

    @property
    def rest(self) -> float:
        """Seconds until a node that has throttled us is worth asking again."""
        return max(0, self._rest_until - time.monotonic())

    def wait_for(self, calls: float) -> None:
        with self._lock:
            now = time.monotonic()
            start = max(now, self._next_at, self._rest_until)
            self._next_at = start + calls * self.interval
        if start > now:
            time.sleep(start - now)

    def answered(self, calls: float) -> None:
        interval = self.interval * _RECOVERY**calls
        self.interval, self._refusals = max(self._least, interval if interval > 0.001 else 0), 0

    def throttled(self, calls: float, retry_after: float | None) -> None:
        """A batch that is refused again and again is too large. A single call that is, has met a ban."""
        if not self.interval:
            self.interval = min(0.1, 2 / max(calls, 1))
        elif not self._refusals or calls > 1:
            self.interval = min(_SLOWEST, self.interval * (2 if self._refusals else 1.15))
        rest = retry_after or (1 if calls > 1 and self.interval < _SLOWEST else min(2**self._refusals, 8))
        self._rest_until, self._refusals = time.monotonic() + min(rest, _LONGEST_REST), self._refusals + 1


_in_use: WeakValueDictionary[str, Pace] = WeakValueDictionary()


def pace_of(url: str, least_interval: float) -> Pace:
    """Checking and scanning draw on one allowance, so they share one pace."""
    return _in_use.setdefault(url, Pace(least_interval))
