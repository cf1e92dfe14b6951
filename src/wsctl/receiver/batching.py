"""Grouping requests into commits. The next batch gathers while one is committed, so more load means larger batches."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from wsctl.inbox.intake import IncomingEvent
from wsctl.receiver.config import LiveConfig
from wsctl.store.writer import Writer

StoreResult = Literal["stored", "not_stored", "keys_changed"]
COMMIT_DEADLINE = 8
"""The providers wait 10 seconds, and a 503 is a better answer than none."""
MAX_UNANSWERED = 2000
_SMALL_BATCH = 16
"""A commit costs about as much as this many events, so smaller batches are not worth making."""
_GATHER_SECONDS = 0.002


class CommitBatch:
    def __init__(self, config: LiveConfig, on_overdue: Callable[["CommitBatch"], None]) -> None:
        self.reader, self.stamp = config.reader, config.stamp
        self.events: list[IncomingEvent] = []
        self.results: asyncio.Future[list[StoreResult]] = asyncio.get_running_loop().create_future()
        self.deadline = asyncio.get_running_loop().call_later(COMMIT_DEADLINE, on_overdue, self)


class BatchQueue:
    """A batch passes through the server, the writer and the disk. All three work at once only if each has a batch,
    so none takes more than a third of the unanswered requests. On PostgreSQL the writer itself waits for the disk."""

    def __init__(self, writer: Writer, overlaps_syncs: bool, on_overdue: Callable[[], None]) -> None:
        self._writer, self._overlaps_syncs, self._on_overdue = writer, overlaps_syncs, on_overdue
        self._stages = 3 if overlaps_syncs else 2
        self._waiting: deque[CommitBatch] = deque()
        self._arrived = asyncio.Event()
        self._unanswered = 0
        self._senders = 0
        """How many requests were unanswered at the last answer."""

    async def store(self, event: IncomingEvent, config: LiveConfig) -> StoreResult:
        if self._unanswered >= MAX_UNANSWERED:
            return "not_stored"
        limit = max(_SMALL_BATCH, max(self._senders, self._unanswered) // self._stages)
        if not self._waiting or len(self._waiting[-1].events) > limit or self._waiting[-1].stamp != config.stamp:
            self._waiting.append(CommitBatch(config, self._give_up))
        batch = self._waiting[-1]
        index = len(batch.events)
        batch.events.append(event)
        self._unanswered += 1
        self._arrived.set()
        return (await batch.results)[index]

    async def next_batch(self) -> CommitBatch:
        while True:
            await self._at_least(1)
            await self._writer.backlog_below(self._stages - 1)
            if not self._overlaps_syncs:
                await self._gather()
            if self._waiting:
                return self._waiting.popleft()

    def settle(self, batch: CommitBatch, results: list[StoreResult]) -> None:
        batch.deadline.cancel()
        if not batch.results.done():
            batch.results.set_result(results)
            self._senders, self._unanswered = self._unanswered, self._unanswered - len(results)

    async def _gather(self) -> None:
        """Those who were just answered often send again at once, and would otherwise wait through two syncs."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_GATHER_SECONDS):
                await self._at_least(min(self._senders, _SMALL_BATCH))

    async def _at_least(self, count: int) -> None:
        while not self._waiting or len(self._waiting[0].events) < count:
            self._arrived.clear()
            await self._arrived.wait()

    def _give_up(self, batch: CommitBatch) -> None:
        if batch in self._waiting:
            self._waiting.remove(batch)
        self.settle(batch, ["not_stored"] * len(batch.events))
        self._on_overdue()
