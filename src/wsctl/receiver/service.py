"""One profile inside `listen`: the commits that its requests share, and the health of its store."""

import asyncio
import os
from collections.abc import Awaitable, Coroutine, Sequence
from contextlib import suppress
from typing import TypeVar

from wsctl.errors import Error
from wsctl.inbox.intake import WEBHOOK, IncomingEvent, pack, pushed
from wsctl.inbox.repository import listeners
from wsctl.operations.forwarding import key_clash
from wsctl.profile.profile import Profile
from wsctl.providers.signing import Request
from wsctl.receiver.batching import COMMIT_DEADLINE, BatchQueue, CommitBatch, StoreResult
from wsctl.receiver.config import LiveConfig
from wsctl.receiver.log import Log
from wsctl.receiver.transactions import KeysChanged, commit, decide_leftovers, probe_disk, probe_lock
from wsctl.receiver.watchdog import Watchdog
from wsctl.store.writer import Writer

T = TypeVar("T")
_OVERDUE = f"No commit finished within {COMMIT_DEADLINE} s."


class ProfileService:
    def __init__(self, profile: Profile, log: Log) -> None:
        self.profile = profile
        self.name = profile.name or ""
        self.scheme = profile.provider.scheme
        self.config = LiveConfig(profile, log)
        self.writer = Writer(profile.db, defers_syncs=True)
        self.watchdog = Watchdog(self.name, log)
        self.is_writable = True
        self.received = 0
        self.may_have_messages = asyncio.Event()
        """Set when the forwarder may have work."""
        self._log = log
        self._batches = BatchQueue(self.writer, not profile.db.is_shared, lambda: self._set_health(_OVERDUE))

    @property
    def healthy(self) -> bool:
        return self.is_writable and self.config.is_readable

    async def open(self) -> None:
        await self._attempt(self.writer.call(probe_disk))
        await self._heartbeat()

    def jobs(self) -> list[Coroutine[None, None, None]]:
        watching = [self._probe_forever(), self.config.watch_forever(), self.watchdog.report_forever()]
        return [self._commit_forever(), *watching, self._decide_forever(), self._heartbeat_forever()]

    def key_clash(self, services: Sequence["ProfileService"]) -> Error | None:
        """The error to report if another profile would send the app the same credit keys as this one."""
        space = self.config.key_space
        clashing = [service.profile for service in services if space and service.config.key_space == space]
        return key_clash(clashing[0], clashing[1]) if len(clashing) > 1 else None

    async def store(self, request: Request, received_at: float) -> StoreResult:
        """Returns `stored` once the event is on disk. Call it straight after verifying, under the same keys."""
        if self.config.overwritten:
            return "not_stored"
        # The event is parsed here and not in the writer, which evens out the two processes' work.
        event = pushed(self.scheme, self.config.reader, request, WEBHOOK, received_at)
        return await self._batches.store(event, self.config)

    async def _commit_forever(self) -> None:
        async with asyncio.TaskGroup() as commits:
            while True:
                commits.create_task(self._commit_and_settle(await self._batches.next_batch()))
                await asyncio.sleep(0)  # lets that task hand its batch to the writer

    async def _commit_and_settle(self, batch: CommitBatch) -> None:
        self.received += len(batch.events)
        self._batches.settle(batch, await self._commit(batch, batch.events))
        self.may_have_messages.set()

    async def _commit(self, batch: CommitBatch, events: list[IncomingEvent]) -> list[StoreResult]:
        try:
            packed = pack(batch.reader, events)
            if not (
                outcomes := await self._attempt(
                    self.writer.call(commit, self.profile.provider.name, self.name, packed, batch.stamp)
                )
            ):
                return ["not_stored"] * len(events)
        except KeysChanged:
            return ["keys_changed"] * len(events)
        except Exception as fault:
            if len(events) > 1:  # one bad event must not fail the others
                return [(await self._commit(batch, [event]))[0] for event in events]
            why = fault.with_hint if isinstance(fault, Error) else repr(fault)
            self._log.problem(self.name, f"Cannot store an event: {why}")
            return ["not_stored"]
        if not batch.results.done():
            self._log.events(self.name, 200, [(o, e.event) for o, e in zip(outcomes, events, strict=True)])
        return ["stored"] * len(events)

    async def _probe_forever(self) -> None:
        """Requests cannot show the store's health when there are none, as after a load balancer has given up."""
        while True:
            await asyncio.sleep(1)
            if self.config.overwritten:
                continue
            is_recovering = not self.is_writable
            try:
                if is_recovering:
                    await self.writer.close()  # start afresh
                async with asyncio.timeout(COMMIT_DEADLINE):
                    await self.writer.call(probe_disk if is_recovering else probe_lock)
            except Error as error:
                self._fail(error)
            except TimeoutError:
                self._set_health(_OVERDUE)
            else:
                if is_recovering:
                    self._set_health(None)

    async def _heartbeat_forever(self) -> None:
        while True:
            await asyncio.sleep(listeners.BEAT)
            await self._heartbeat()

    async def _heartbeat(self) -> None:
        if self.healthy and not self.config.overwritten:
            with suppress(Error):  # the probe reports the store's troubles
                await self.writer.call(listeners.beat, os.getpid())

    async def _decide_forever(self) -> None:
        while True:
            await asyncio.sleep(0.1 if self.config.has_undecided else 1)
            if self.config.has_undecided:
                with self.watchdog.watching("decide"):
                    await self._attempt(self.writer.call(decide_leftovers, self.profile.provider.name, self.name))

    async def _attempt(self, writing: Awaitable[T]) -> T | None:
        try:
            result = await writing
        except Error as error:
            if error.code == "unstorable":  # the event's fault, and not the store's
                raise
            self._fail(error)
            return None
        if self.config.overwritten:
            return None
        self._set_health(None)
        return result

    def _fail(self, error: Error) -> None:
        self.config.note(error)
        self._set_health(error.with_hint)

    def _set_health(self, problem: str | None) -> None:
        self.is_writable = problem is None
        self._log.condition(self.name, "Writing to the store", problem)
