"""One profile inside `listen`: the commits that its requests share, and the health of its store."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import TypeVar

from wsctl.errors import Error
from wsctl.inbox.intake import WEBHOOK, Arrival, pack, pushed, take_in_packed
from wsctl.operations.forwarding import key_clash
from wsctl.profile.profile import Profile
from wsctl.providers.events import Reader
from wsctl.providers.signing import Request
from wsctl.receiver.config import LiveConfig
from wsctl.receiver.filing import decide_leftovers, probe
from wsctl.receiver.log import Log
from wsctl.store.writer import Writer

T = TypeVar("T")
COMMIT_DEADLINE = 8
"""The providers wait 10 seconds, and a 503 is a better answer than none."""
MAX_QUEUED = 2000


class _Batch:
    def __init__(self, reader: Reader, on_overdue: Callable[["_Batch"], None]) -> None:
        self.reader = reader
        self.arrivals: list[Arrival] = []
        self.stored: asyncio.Future[list[bool]] = asyncio.get_running_loop().create_future()
        self._deadline = asyncio.get_running_loop().call_later(COMMIT_DEADLINE, on_overdue, self)

    def settle(self, stored: list[bool]) -> None:
        self._deadline.cancel()
        self.stored.set_result(stored)


class Lane:
    def __init__(self, profile: Profile, log: Log) -> None:
        self.profile = profile
        self.name = profile.name or ""
        self.scheme = profile.provider.scheme
        self.config = LiveConfig(profile, log)
        self.writer = Writer(profile.db)
        self.healthy = True
        self.stirred = asyncio.Event()
        """Set when the forwarder may have work."""
        self._log = log
        self._waiting: _Batch | None = None
        self._work = asyncio.Event()

    async def open(self) -> None:
        await self._commit(self.config.reader, [])

    def jobs(self) -> list[Coroutine[None, None, None]]:
        """Two commits are under way at once, so the writer never waits for its next batch."""
        commits = [self._commit_forever(), self._commit_forever()]
        return [*commits, self._recover_forever(), self._decide_forever(), self.config.watch_forever()]

    def key_clash(self, lanes: Sequence["Lane"]) -> Error | None:
        """If another of these would send the app the same credit keys as this one."""
        space = self.config.key_space
        twins = [lane.profile for lane in lanes if space and lane.config.key_space == space]
        return key_clash(twins[0], twins[1]) if len(twins) > 1 else None

    async def store(self, request: Request, received_at: float) -> bool:
        """True once the event is on disk. False if that cannot be promised."""
        if (batch := self._waiting) is None or batch.stored.done():
            batch = self._waiting = _Batch(self.config.reader, self._give_up)
            self._work.set()
        if (index := len(batch.arrivals)) >= MAX_QUEUED:
            return False
        # It is read here and not in the writer, which evens out the two processes' work.
        batch.arrivals.append(pushed(self.scheme, batch.reader, request, WEBHOOK, received_at))
        return (await batch.stored)[index]

    async def _commit_forever(self) -> None:
        """While one batch is being synced the next one gathers, so the busier it is, the more share a sync."""
        while True:
            await self._work.wait()
            self._work.clear()
            batch, self._waiting = self._waiting, None
            if batch and not batch.stored.done():
                outcomes = await self._commit(batch.reader, batch.arrivals)
                if not batch.stored.done():
                    stored = [(o, a.event) for o, a in zip(outcomes, batch.arrivals, strict=True) if o]
                    self._log.events(self.name, 200, stored)
                    batch.settle([outcome is not None for outcome in outcomes])
                self.stirred.set()

    async def _recover_forever(self) -> None:
        """A load balancer sends nothing to an unhealthy server, so no request would show that it has recovered."""
        while True:
            await asyncio.sleep(1)
            if not self.healthy:
                await self.writer.close()  # start afresh
                await self._attempt(self.writer.call(probe))

    async def _decide_forever(self) -> None:
        while True:
            await asyncio.sleep(0.1 if self.config.has_undecided else 1)
            if self.config.has_undecided:
                await self._attempt(self.writer.call(decide_leftovers, self.profile.provider.name, self.name))

    async def _commit(self, reader: Reader, arrivals: list[Arrival]) -> Sequence[str | None]:
        """How each was filed, or None."""
        try:
            outcomes = await self._attempt(self.writer.call(take_in_packed, pack(self.profile, reader, arrivals)))
            return outcomes or [None] * len(arrivals)
        except Exception as fault:
            if len(arrivals) == 1:
                self._log.problem(self.name, f"Cannot store an event: {fault!r}")
                return [None]
        # One bad event must not fail the others.
        return [(await self._commit(reader, [arrival]))[0] for arrival in arrivals]

    async def _attempt(self, writing: Awaitable[T]) -> T | None:
        try:
            result = await writing
        except Error as error:
            self._set_health(error.with_hint)
            return None
        self._set_health(None)
        return result

    def _give_up(self, batch: _Batch) -> None:
        batch.settle([False] * len(batch.arrivals))
        self._set_health(f"No commit came within {COMMIT_DEADLINE} s.")

    def _set_health(self, problem: str | None) -> None:
        self.healthy = problem is None
        self._log.condition(self.name, "Writing to the store", problem)
