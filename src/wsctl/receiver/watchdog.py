"""Noticing a background job of `listen` that neither ends nor fails."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, get_args

from wsctl import clock
from wsctl.receiver.log import Log

Job = Literal["sync", "forward", "decide", "chain"]
JOBS: tuple[Job, ...] = get_args(Job)
PATIENCE = 10


class Watchdog:
    def __init__(self, profile: str, log: Log) -> None:
        self._profile, self._log = profile, log
        self._due: dict[Job, float] = {}

    @contextmanager
    def watching(self, job: Job, patience: float = PATIENCE) -> Iterator[Callable[[], None]]:
        """Yields a function that reports progress. The job is stalled after `patience` seconds without a call."""

        def note_progress() -> None:
            self._due[job] = clock.monotonic() + patience

        note_progress()
        try:
            yield note_progress
        finally:
            del self._due[job]

    def is_stalled(self, job: Job) -> bool:
        return clock.monotonic() > self._due.get(job, float("inf"))

    async def report_forever(self) -> None:
        while True:
            await asyncio.sleep(1)
            for job in JOBS:
                problem = "It has stalled." if self.is_stalled(job) else None
                self._log.condition(self._profile, f"The job `{job}`", problem)
