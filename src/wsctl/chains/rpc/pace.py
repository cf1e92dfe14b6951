"""How fast one node may be asked. Services change their allowances, so this learns the limit from their refusals."""

from threading import Lock
from weakref import WeakValueDictionary

from wsctl import clock

_SLOWEST = 1
_LONGEST_PAUSE, _LONGEST_REST = 8, 60
"""Seconds without asking after a refusal: by our own choice, and at the service's request."""
_RECOVERY = 0.998
"""Each answered call shortens the interval by this factor, so a passing limit is forgotten and a lasting one is met
only about once in ten seconds."""
_CALLS_THAT_COUNT = 8
"""At most this many calls of one batch shorten the interval. Otherwise a single large batch would undo the slowing down
that followed a refusal."""


class Pace:
    def __init__(self, least_interval: float) -> None:
        self._least, self._lock = least_interval, Lock()
        self.interval = least_interval
        """Seconds for each call."""
        self._next_at = self._rest_until = 0.0
        self._refusals = self._pause = 0
        self._most_answered, self._resume_at = 0.0, 0.0

    @property
    def largest_batch(self) -> int:
        """A service may refuse a batch whole if it costs more than a second's allowance."""
        return max(1, int(1 / self.interval)) if self.interval else 10**6

    @property
    def rest(self) -> float:
        """Seconds until a node that has throttled us is worth asking again."""
        return max(0, self._rest_until - clock.monotonic())

    def wait_for(self, calls: float) -> None:
        with self._lock:
            now = clock.monotonic()
            start = max(now, self._next_at, self._rest_until)
            self._next_at = start + calls * self.interval
        if start > now:
            clock.sleep(start - now)

    def answered(self, calls: float) -> None:
        with self._lock:
            if self._refusals:
                self.interval, self._most_answered = min(self.interval, self._resume_at), 0
            interval = self.interval * _RECOVERY ** min(calls, _CALLS_THAT_COUNT)
            self.interval = max(self._least, interval if interval > 0.001 else 0)
            self._refusals, self._pause, self._most_answered = 0, 0, max(self._most_answered, calls)

    def throttled(self, calls: float, retry_after: float | None) -> None:
        """Slow down and pause after the service has throttled a request.

        A batch may simply have been too large, so the pause stays at a second while batches shrink. If even single
        calls are refused, we are probably banned for a while, so the pause doubles.
        """
        with self._lock:
            if not self.rest:  # Otherwise the request was already on its way, and says nothing new.
                self._slow_down(calls)
                is_shrinking = calls > 1 and self.interval < _SLOWEST
                self._pause = 1 if is_shrinking else min(max(1, 2 * self._pause), _LONGEST_PAUSE)
            rest = min(retry_after or self._pause, _LONGEST_REST)
            self._rest_until = max(self._rest_until, clock.monotonic() + rest)

    def _slow_down(self, calls: float) -> None:
        if not self._refusals:
            first_guess = min(0.1, 1 / max(self._most_answered, calls / 2, 1))
            self.interval = min(_SLOWEST, 1.15 * self.interval or first_guess)
            # A ban shrinks batches too. So once it is over, a size that was answered before gets one more try.
            self._resume_at = max(self.interval, 1 / max(self._most_answered, 1))
        elif calls > 1:
            self.interval = min(_SLOWEST, 2 * self.interval)
        self._refusals += 1


_in_use: WeakValueDictionary[str, Pace] = WeakValueDictionary()


def pace_of(url: str, least_interval: float) -> Pace:
    """Checking and scanning draw on one allowance, so they share one pace."""
    return _in_use.setdefault(url, Pace(least_interval))
