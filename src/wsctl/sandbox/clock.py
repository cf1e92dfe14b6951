"""Sandbox time, which schedules and expiry follow.

Signatures and records keep to the wall clock, since receivers and `--since` judge them by it.
"""

import asyncio
import heapq
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Generic, TypeVar

T = TypeVar("T")


class Clock:
    def __init__(self, speed: float) -> None:
        self.speed = speed
        self._started = time.monotonic()
        self._started_on_wall = time.time()
        self._skipped = 0.0
        self.sleepers: list[asyncio.Event] = []
        """Set when the clock jumps."""

    def now(self) -> float:
        """Sandbox seconds since the start."""
        return (time.monotonic() - self._started) * self.speed + self._skipped

    def advance(self, seconds: float) -> None:
        self._skipped += seconds
        for sleeper in self.sleepers:
            sleeper.set()

    def until(self, moment: float) -> float:
        """Real seconds from now to a sandbox moment."""
        return (moment - self.now()) / self.speed

    def wall(self, moment: float) -> float:
        """The Unix time at which a sandbox moment comes."""
        return self._started_on_wall + max(0.0, moment - self._skipped) / self.speed


class Schedule(Generic[T]):
    """Items that come due at sandbox moments. Those of one moment keep their order."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._heap: list[tuple[float, int, T]] = []
        self._order = count()
        self._changed = asyncio.Event()
        clock.sleepers.append(self._changed)

    def add(self, moment: float, item: T) -> None:
        heapq.heappush(self._heap, (moment, next(self._order), item))
        self._changed.set()

    def due(self) -> Iterator[T]:
        while self._heap and self._heap[0][0] <= self._clock.now():
            yield heapq.heappop(self._heap)[2]

    async def next_due(self) -> T:
        while (item := next(self.due(), None)) is None:
            self._changed.clear()
            # Timers round to milliseconds, and one that fired early would spin.
            wait = self._clock.until(self._heap[0][0]) + 0.001 if self._heap else None
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._changed.wait()
        return item
