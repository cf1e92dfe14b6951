"""The one clock. Callers write `clock.now()`, so that a test can move time for all of them at once."""

import time


def now() -> float:
    """Unix seconds."""
    return time.time()


def monotonic() -> float:
    """For lengths of time, since it never steps back."""
    return time.monotonic()


def sleep(seconds: float) -> None:
    time.sleep(seconds)
