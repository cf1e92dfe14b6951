"""A profile's keys and settings inside `listen`, read again whenever they may have changed."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from wsctl import clock
from wsctl.chains.nodes import accesses
from wsctl.errors import Error
from wsctl.forwarding.app import destination, key_space
from wsctl.inbox.repository import transfers, undecided
from wsctl.profile.keys import keys_stamp
from wsctl.profile.profile import Profile
from wsctl.providers.signing import Request, Trust
from wsctl.receiver.log import Log
from wsctl.receiver.overwriting import RollbackGuard
from wsctl.store.identity import Overwritten
from wsctl.store.schema import format_version

_RELOAD_TIMEOUT = 8


class LiveConfig:
    """If a reload fails, the values last read stay in use. `stamp` identifies the keys that were read, so that a
    webhook is not stored if they have changed since it was verified."""

    def __init__(self, profile: Profile, log: Log) -> None:
        self._profile, self._log = profile.reopen(), log
        self._profile.db.deadline = self._profile.db.lock_wait = _RELOAD_TIMEOUT
        self._signs_path = profile.provider.scheme.signs_path
        self._thread = ThreadPoolExecutor(1)
        self._reloading = asyncio.Lock()
        self._loaded_at = 0.0
        self.is_readable = True
        self.guard = RollbackGuard()
        self.overwritten: Overwritten | None = None
        self._load()

    def trust_for(self, request: Request) -> Trust:
        if self._trust.paths or not self._signs_path:
            return self._trust
        # With no callback path set, the provider may know this server by the default path or by the real one.
        own = self._profile.provider.scheme.signed_paths(request, self._trust)
        return replace(self._trust, paths=(*own, *self.paths))

    async def reload(self) -> bool:
        """Returns False on failure. Requests that ask at the same time share one read."""
        asked_at, problem = clock.monotonic(), None
        try:
            async with asyncio.timeout(_RELOAD_TIMEOUT), self._reloading:
                if self._loaded_at < asked_at:
                    await asyncio.get_running_loop().run_in_executor(self._thread, self._load)
        except Error as error:
            problem = error.with_hint
            self.note(error)
        except TimeoutError:
            problem = f"The store has not answered for {_RELOAD_TIMEOUT} s."
        self._log.condition(self._profile.name, "Reading the keys", problem)
        self.is_readable = problem is None
        return self.is_readable

    def note(self, error: Error) -> None:
        """Remember an error that says the store's files were overwritten, whether this process or the deciding one met
        it. From then on, every reload fails and no webhook is stored."""
        if isinstance(error, Overwritten):
            self.overwritten = error

    async def watch_forever(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self.reload()

    def _load(self) -> None:
        if self.overwritten:
            raise self.overwritten.with_traceback(None)
        started, profile = clock.monotonic(), self._profile
        with profile.db.snapshot():
            format_version(profile.db)  # raises if a newer wsctl has upgraded the store
            stamp, trust = keys_stamp(profile.db), profile.trust()
        if profile.provider.scheme.shared_between_tenants and not trust.tenant_id:
            self._trust = Trust({})  # without a tenant, nothing is known to be ours
            profile.require_tenant()
        self.reader = profile.reader()
        self.paths = profile.callback_paths
        self.destination = destination(profile)
        self.key_space = key_space(profile)
        self.nodes = accesses(profile)
        self.has_undecided = undecided.has_any(profile.db)
        self.unknown_subscriptions = transfers.unknown_subscriptions(profile.db)
        self._log.hide(profile.secrets())
        self._trust, self.stamp, self._loaded_at = trust, stamp, started
