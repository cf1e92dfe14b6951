"""One profile inside `listen`: where its webhooks go, and whether they can be taken."""

import asyncio
from collections.abc import Awaitable, Coroutine, Sequence

from wsctl.errors import Error
from wsctl.files import MIB
from wsctl.forwarding.app import key_clash
from wsctl.inbox.intake import as_stored
from wsctl.profile.profile import Profile
from wsctl.providers.signing import Request
from wsctl.receiver.appending import Appending, StoreResult
from wsctl.receiver.config import LiveConfig
from wsctl.receiver.decider import Decider
from wsctl.receiver.log import Log
from wsctl.receiver.watchdog import Watchdog
from wsctl.store import backlog

_FULL = f"Over {backlog.LIMIT // MIB} MiB of them wait to be decided. Run `wsctl status`."


class ProfileService:
    def __init__(self, profile: Profile, log: Log) -> None:
        self.profile = profile
        self.name = profile.name or ""
        self.scheme = profile.provider.scheme
        self.config = LiveConfig(profile, log)
        self.watchdog = Watchdog(self.name, log)
        self.decider = Decider(profile, self.config, self.watchdog, log)
        self.is_writable = True
        self._log = log
        self._appending = Appending(profile.db, self.config.guard, self._note_append)

    @property
    def healthy(self) -> bool:
        return self.is_writable and self.config.is_readable

    @property
    def is_full(self) -> bool:
        return self.decider.backlog_size > backlog.LIMIT

    async def open(self) -> None:
        await self._appending.store(None, self.config.stamp)
        await self._probe()
        await self.decider.open()

    def jobs(self) -> list[Coroutine[None, None, None]]:
        watching = [self._probe_forever(), self.config.watch_forever(), self.watchdog.report_forever()]
        return [*watching, self.decider.decide_forever()]

    async def close(self) -> None:
        await self._appending.close_files()
        await self.decider.close()

    def key_clash(self, services: Sequence["ProfileService"]) -> Error | None:
        """The error to report if another profile would send the app the same credit keys as this one."""
        space = self.config.key_space
        clashing = [service.profile for service in services if space and service.config.key_space == space]
        return key_clash(clashing[0], clashing[1]) if len(clashing) > 1 else None

    def store(self, request: Request, received_at: float) -> Awaitable[StoreResult]:
        """Gives `stored` once the event is on disk. Call it straight after verifying, under the same keys."""
        if self.config.overwritten or self.is_full:
            return asyncio.sleep(0, "not_stored")
        self.decider.backlog_size += len(request.body)  # until it is next measured
        return self._appending.store(as_stored(self.scheme, request, received_at), self.config.stamp)

    async def _probe_forever(self) -> None:
        """Test the store every second. A load balancer sends nothing to an unhealthy receiver, so without this no
        request would ever show that the store works again."""
        while True:
            await asyncio.sleep(1)
            if (self.decider.is_failing or not self.is_writable) and not self.config.overwritten:
                await self._appending.store(None, self.config.stamp)
            await self._probe()

    async def _probe(self) -> None:
        if extent := await self._appending.inspect():
            self.decider.backlog_size = extent.size
            self._log.condition(self.name, "Taking webhooks", _FULL if self.is_full else None)

    def _note_append(self, error: Error | None) -> None:
        if error:
            self.config.note(error)
        else:
            self.decider.has_work.set()
        error = self.config.overwritten or error
        self.is_writable = error is None
        self._log.condition(self.name, "Writing to the store", error.with_hint if error else None)
