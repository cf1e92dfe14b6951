"""Sandbox time, which schedules and expiry follow.

Signatures and records keep to the wall clock, since receivers and `--since` judge them by it.
"""

import time


class Clock:
    def __init__(self, speed: float) -> None:
        self.speed = speed
        self._started = time.monotonic()
        self._started_on_wall = time.time()
        self._skipped = 0.0

    def now(self) -> float:
        """Sandbox seconds since the start."""
        return (time.monotonic() - self._started) * self.speed + self._skipped

    def advance(self, seconds: float) -> None:
        self._skipped += seconds

    def until(self, moment: float) -> float:
        """Real seconds from now to a sandbox moment."""
        return (moment - self.now()) / self.speed

    def wall(self, moment: float) -> float:
        """The Unix time at which a sandbox moment comes."""
        return self._started_on_wall + max(0.0, moment - self._skipped) / self.speed
