"""Putting verified webhooks on disk, which is all that their acknowledgement waits for.

Requests that arrive together share one flush to disk. A few threads ("lanes") append at once, each with its own
database connection and file, so that a request need not wait for a flush that began before it came.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Literal, TypeVar

from msgspec import json

from wsctl import clock
from wsctl.errors import Error, StoreUnavailable
from wsctl.profile.keys import keys_stamp
from wsctl.providers.signing import Request
from wsctl.receiver.overwriting import RollbackGuard
from wsctl.store.backlog import Appender, Extent, extent
from wsctl.store.database import Database, Row

T = TypeVar("T")
StoreResult = Literal["stored", "not_stored", "keys_changed"]

DEADLINE = 8
"""The providers wait 10 seconds, and a 503 is a better answer than none."""
MAX_UNANSWERED = 2000
_LANES = 6
_SLOW = 0.003
"""A disk is slow if an append usually takes more seconds than this."""
_SPACING_IF_SLOW, _SPACING_IF_QUICK = 0.001, 0.05
"""Seconds after the start of one append, from which another may begin beside it."""


class _Lane:
    """A thread that runs one job at a time. It is a daemon, so that a disk that hangs cannot keep the process alive."""

    def __init__(self, store: Database) -> None:
        self._store = store
        self._opened: tuple[Database, Appender] | None = None
        self._jobs: SimpleQueue[Callable[[], object]] = SimpleQueue()
        Thread(target=self._work, daemon=True).start()

    def run(self, job: Callable[[Database, Appender], T], then: Callable[[T | Exception], None]) -> None:
        """`then` is called on the event loop, with the job's result or its exception."""
        loop = asyncio.get_running_loop()
        self._jobs.put(lambda: loop.call_soon_threadsafe(then, self._outcome_of(job)))

    def _outcome_of(self, job: Callable[[Database, Appender], T]) -> T | Exception:
        try:
            if not self._opened:
                db = self._store.reopen()
                db.deadline = db.lock_wait = DEADLINE
                self._opened = db, Appender(db)
            return job(*self._opened)
        except Exception as fault:
            return fault

    def _work(self) -> None:
        while True:
            self._jobs.get()()


class _Batch:
    def __init__(self, stamp: list[Row]) -> None:
        self.stamp = stamp
        self.requests: list[Request] = []
        self.result: asyncio.Future[StoreResult] = asyncio.get_running_loop().create_future()


class Appending:
    """`report` hears of each attempt to append: why it failed, or None if it worked."""

    def __init__(self, store: Database, guard: RollbackGuard, report: Callable[[Error | None], None]) -> None:
        self._guard, self._report = guard, report
        self._free = [_Lane(store) for _ in range(_LANES)]
        self._waiting: deque[_Batch] = deque()
        self._unanswered = 0
        self._dispatched_at = self._usual_seconds = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def store(self, request: Request | None, stamp: list[Row]) -> asyncio.Future[StoreResult]:
        """Queue a request for the next append. Without a request, this only tests that the disk can be written.

        `stamp` identifies the keys that verified the request. If the stored keys differ by the time of the append,
        nothing is written and the result is `keys_changed`.
        """
        loop = asyncio.get_running_loop()
        if self._unanswered >= MAX_UNANSWERED:
            (refusal := loop.create_future()).set_result("not_stored")
            return refusal
        if not self._waiting or self._waiting[-1].stamp != stamp:
            self._waiting.append(batch := _Batch(stamp))
            timer = loop.call_later(DEADLINE, self._give_up, batch)
            batch.result.add_done_callback(lambda _: timer.cancel())
            loop.call_soon(self._dispatch)
        batch = self._waiting[-1]
        if request:
            batch.requests.append(request)
            self._unanswered += 1
        return batch.result

    async def inspect(self) -> Extent | None:
        """Checks the store without writing to it, and measures the backlog. None if that failed, or no lane is free."""

        def check(db: Database, appender: Appender) -> Extent:
            self._guard.check(db)
            return extent(db)

        found = await self._on_free_lane(self._free[-1], check) if self._free else None
        for lane in [*self._free]:
            await self._on_free_lane(lane, lambda _, appender: appender.close_if_due())
        return found

    async def close_files(self) -> None:
        for lane in [*self._free]:
            await self._on_free_lane(lane, lambda _, appender: appender.close())

    async def _on_free_lane(self, lane: _Lane, job: Callable[[Database, Appender], T]) -> T | None:
        def finish(outcome: T | Exception) -> None:
            self._free.insert(min(place, len(self._free)), lane)
            self._dispatch()
            done.set_result(outcome)

        if lane not in self._free:
            return None
        done: asyncio.Future[T | Exception] = asyncio.get_running_loop().create_future()
        del self._free[place := self._free.index(lane)]
        lane.run(job, finish)
        await asyncio.wait([done], timeout=DEADLINE)
        if isinstance(outcome := done.result() if done.done() else _overdue(), Exception):
            self._report(_as_error(outcome))
            return None
        return outcome

    def _dispatch(self) -> None:
        """On a quick disk, appends take turns, and the batches are larger for it. On a slow one they overlap."""
        if self._timer:
            self._timer.cancel()
        if not (self._waiting and self._free):
            return
        spacing = _SPACING_IF_SLOW if self._usual_seconds > _SLOW else _SPACING_IF_QUICK
        if len(self._free) == _LANES or clock.monotonic() >= self._dispatched_at + spacing:
            self._dispatched_at, batch, lane = clock.monotonic(), self._waiting.popleft(), self._free.pop()
            job = partial(self._append, batch.stamp, len(batch.requests), json.encode(batch.requests))
            lane.run(job, partial(self._finish, lane, batch))
        if self._waiting:
            self._timer = asyncio.get_running_loop().call_later(spacing, self._dispatch)

    def _append(self, stamp: list[Row], count: int, data: bytes, db: Database, appender: Appender) -> StoreResult:
        self._guard.check(db)
        if count and keys_stamp(db) != stamp:
            return "keys_changed"
        began = clock.monotonic()
        appender.append(count, data)
        self._usual_seconds += (min(clock.monotonic() - began, 3 * _SLOW) - self._usual_seconds) / 16
        return "stored"

    def _finish(self, lane: _Lane, batch: _Batch, outcome: StoreResult | Exception) -> None:
        self._free.append(lane)
        self._report(_as_error(outcome) if isinstance(outcome, Exception) else None)
        self._answer(batch, "not_stored" if isinstance(outcome, Exception) else outcome)
        self._dispatch()

    def _give_up(self, batch: _Batch) -> None:
        if batch in self._waiting:
            self._waiting.remove(batch)
        self._report(_overdue())
        self._answer(batch, "not_stored")

    def _answer(self, batch: _Batch, result: StoreResult) -> None:
        if not batch.result.done():
            batch.result.set_result(result)
            self._unanswered -= len(batch.requests)


def _overdue() -> Error:
    return StoreUnavailable(f"The store has not answered for {DEADLINE} s.")


def _as_error(fault: Exception) -> Error:
    return fault if isinstance(fault, Error) else StoreUnavailable(repr(fault))
