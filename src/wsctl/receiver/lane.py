"""One profile inside `listen`: its keys, its writer, and the commits that its requests share."""

import asyncio
import time
from collections.abc import Awaitable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from msgspec import msgpack
from msgspec.structs import replace

from wsctl.errors import Error
from wsctl.operations.forwarding import destination
from wsctl.profile.profile import Profile
from wsctl.providers.signing import Request, Trust
from wsctl.receiver.filing import Filed, file_requests, probe, read_filed
from wsctl.receiver.log import Log
from wsctl.store.writer import Writer

T = TypeVar("T")
COMMIT_DEADLINE = 8
"""The providers wait 10 seconds, and a 503 is a better answer than none."""
MAX_QUEUED = 2000


class _Batch:
    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.stored: asyncio.Future[list[bool]] = asyncio.get_running_loop().create_future()
        self._deadline = asyncio.get_running_loop().call_later(COMMIT_DEADLINE, self.settle, [])

    def settle(self, stored: list[bool]) -> None:
        self._deadline.cancel()
        if not self.stored.done():
            self.stored.set_result(stored)


class Lane:
    def __init__(self, profile: Profile, log: Log) -> None:
        self.profile = profile
        self.name = profile.name or ""
        self.scheme = profile.provider.scheme
        self.healthy = True
        self.stirred = asyncio.Event()
        """Set when the forwarder may have work."""
        self._log = log
        self.writer = Writer(profile.db)
        self._reader_thread = ThreadPoolExecutor(1)
        self._waiting: _Batch | None = None
        self._work = asyncio.Event()
        self._reloading = asyncio.Lock()
        self._loaded_at = 0.0
        self._problem: str | None = None
        self._load()

    async def open(self) -> None:
        await self._commit([])

    def jobs(self) -> list[Coroutine[None, None, None]]:
        """Two commits are under way at once, so the writer never waits for its next batch."""
        return [self._commit_forever(), self._commit_forever(), self._watch_forever()]

    def trust_for(self, request: Request) -> Trust:
        if self._trust.paths or not self.scheme.signs_path:
            return self._trust
        # With no callback path set, the provider may know this server by the default path or by the real one.
        own = self.scheme.signed_paths(request, self._trust)
        return replace(self._trust, paths=(*own, *self.paths))

    async def store(self, request: Request) -> bool:
        """True once the event is on disk. False if that cannot be promised."""
        if (batch := self._waiting) is None or batch.stored.done():
            batch = self._waiting = _Batch()
            self._work.set()
        if (index := len(batch.requests)) >= MAX_QUEUED:
            return False
        batch.requests.append(request)
        stored = await batch.stored
        return bool(stored) and stored[index]

    async def reload(self) -> bool:
        """Read the keys afresh. Requests that ask at the same time share one read."""
        asked_at = time.monotonic()
        try:
            async with asyncio.timeout(COMMIT_DEADLINE), self._reloading:
                if self._loaded_at < asked_at:
                    await asyncio.get_running_loop().run_in_executor(self._reader_thread, self._load)
        except (Error, TimeoutError) as error:
            self._report(error)
            return False
        return True

    async def _commit_forever(self) -> None:
        """While one batch is being synced the next one gathers, so the busier it is, the more share a sync."""
        while True:
            await self._work.wait()
            self._work.clear()
            batch, self._waiting = self._waiting, None
            if batch and not batch.stored.done():
                filed = await self._commit(batch.requests)
                if not batch.stored.done():
                    self._log.events(self.name, 200, [event for event in filed if event])
                batch.settle([event is not None for event in filed])
                self.stirred.set()

    async def _watch_forever(self) -> None:
        while True:
            await asyncio.sleep(1)
            readable = await self.reload()
            # A load balancer sends nothing to an unhealthy server, so no request would show it has recovered.
            if readable and self.healthy:
                self._problem = None
            elif not self.healthy:
                await self.writer.close()  # start afresh
                await self._attempt(self.writer.call(probe))

    async def _commit(self, requests: list[Request]) -> Sequence[Filed | None]:
        try:
            writing = self.writer.call(
                file_requests, self.profile.provider.name, self.reader.options, msgpack.encode(requests)
            )
            filed = await self._attempt(writing)
            return read_filed(filed) if filed else [None] * len(requests)
        except Exception as fault:
            if len(requests) == 1:
                self._log.problem(self.name, f"Cannot store an event: {fault!r}")
                return [None]
        # One bad event must not fail the others.
        return [(await self._commit([request]))[0] for request in requests]

    async def _attempt(self, writing: Awaitable[T]) -> T | None:
        try:
            result = await writing
        except Error as error:
            self.healthy = False
            self._report(error)
            return None
        if not self.healthy:
            self.healthy, self._problem = True, None
            self._log.info(self.name, "The store works again.")
        return result

    def _load(self) -> None:
        started, profile = time.monotonic(), self.profile
        trust = profile.trust()
        if self.scheme.shared_between_tenants and not trust.tenant_id:
            self._trust = Trust({})  # without a tenant, nothing is known to be ours
            profile.require(["tenant-id"])
        self.reader, self.paths, self.destination = (
            profile.reader(),
            profile.callback_paths,
            destination(profile),
        )
        self._log.hide(profile.secrets())
        self._trust, self._loaded_at = trust, started

    def _report(self, error: Exception) -> None:
        """Once for each spell of trouble."""
        message = f"{error.message} {error.hint or ''}".strip() if isinstance(error, Error) else "The store is slow."
        if message != self._problem:
            self._problem = message
            self._log.problem(self.name, message)
