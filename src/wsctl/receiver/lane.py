"""One profile inside `listen`: its keys, its database thread, and the commits that its requests share."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from msgspec.structs import replace

from wsctl.errors import Error
from wsctl.inbox.intake import Arrival, take_in
from wsctl.operations.forwarding import destination
from wsctl.profile.profile import Profile
from wsctl.providers.signing import Request, Trust
from wsctl.receiver.log import Log

T = TypeVar("T")
COMMIT_DEADLINE = 8
"""The providers wait 10 seconds, and a 503 is a better answer than none."""
MAX_QUEUED = 2000


class _Batch:
    def __init__(self) -> None:
        self.arrivals: list[Arrival] = []
        loop = asyncio.get_running_loop()
        self.outcomes: asyncio.Future[list[str | None] | None] = loop.create_future()
        self._deadline = loop.call_later(COMMIT_DEADLINE, self.settle, None)

    def settle(self, outcomes: list[str | None] | None) -> None:
        self._deadline.cancel()
        if not self.outcomes.done():
            self.outcomes.set_result(outcomes)


class Lane:
    def __init__(self, profile: Profile, log: Log) -> None:
        self.profile = profile
        self.name = profile.name or ""
        self.scheme = profile.provider.scheme
        self.healthy = True
        self.stirred = asyncio.Event()
        """Set when the forwarder may have work."""
        self._log = log
        self._thread = ThreadPoolExecutor(1, f"store-{self.name}")
        self._waiting: _Batch | None = None
        self._work = asyncio.Event()
        self._reloading = asyncio.Lock()
        self._loaded_at = 0.0
        self._problem: str | None = None
        self._load()

    async def in_store(self, function: Callable[..., T], *args: Any) -> T:
        """Run on the one thread that uses this profile's connection."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *args)

    def trust_for(self, request: Request) -> Trust:
        if self._trust.paths or not self.scheme.signs_path:
            return self._trust
        # With no callback path set, the provider may know this server by the default path or by the real one.
        own = self.scheme.signed_paths(request, self._trust)
        return replace(self._trust, paths=(*own, *self.paths))

    async def submit(self, arrival: Arrival) -> str | None:
        """The event's state once it is on disk, or None if that cannot be promised."""
        if (batch := self._waiting) is None or batch.outcomes.done():
            batch = self._waiting = _Batch()
            self._work.set()
        if (index := len(batch.arrivals)) >= MAX_QUEUED:
            return None
        batch.arrivals.append(arrival)
        outcomes = await batch.outcomes
        return outcomes[index] if outcomes else None

    async def reload(self) -> bool:
        """Read the keys afresh. Requests that ask at the same time share one read."""
        asked_at = time.monotonic()
        try:
            async with asyncio.timeout(COMMIT_DEADLINE), self._reloading:
                if self._loaded_at < asked_at:
                    await self.in_store(self._load)
        except (Error, TimeoutError) as error:
            self._report(error)
            return False
        return True

    async def commit_forever(self) -> None:
        """While one batch is being synced the next one gathers, so the busier it is, the more share a sync."""
        while True:
            await self._work.wait()
            self._work.clear()
            batch, self._waiting = self._waiting, None
            if batch and not batch.outcomes.done():
                batch.settle(await self._commit(batch.arrivals))
                self.stirred.set()

    async def watch_forever(self) -> None:
        while True:
            await asyncio.sleep(1)
            readable = await self.reload()
            # A load balancer sends nothing to an unhealthy server, so no request would show it has recovered.
            if readable and self.healthy:
                self._problem = None
            else:
                await self._attempt(self._probe)

    async def _commit(self, arrivals: list[Arrival]) -> list[str | None] | None:
        try:
            return await self._attempt(lambda: [*take_in(self.profile, arrivals)])
        except Exception as fault:
            if len(arrivals) == 1:
                self._log.problem(self.name, f"Cannot store the event {arrivals[0].event.id}: {fault!r}")
                return None
        # One bad event must not fail the others.
        return [(await self._commit([arrival]) or [None])[0] for arrival in arrivals]

    async def _attempt(self, write: Callable[[], T]) -> T | None:
        try:
            result = await self.in_store(write)
        except Error as error:
            self.healthy = False
            self._report(error)
            return None
        if not self.healthy:
            self.healthy, self._problem = True, None
            self._log.info(self.name, "The store works again.")
        return result

    def _probe(self) -> None:
        with self.profile.db.transaction(()):
            self.profile.db.set_meta("last_probe", time.time())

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
