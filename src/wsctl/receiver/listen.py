"""Everything that `listen` runs, and the order in which it stops."""

import asyncio
import gc
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wsctl import clock
from wsctl.errors import Error
from wsctl.inbox.repository import policy
from wsctl.profile.profile import Profile
from wsctl.receiver.chain_watch import watch_chains
from wsctl.receiver.log import Log
from wsctl.receiver.rejected import Rejected
from wsctl.receiver.server import Tls, serving, until_signalled
from wsctl.receiver.service import ProfileService
from wsctl.receiver.subscription_lookup import look_up_subscriptions
from wsctl.receiver.watchdog import PATIENCE
from wsctl.receiver.webhooks import FailureDrills, Webhooks
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.providers.api import Api


_SYNC_RETRY = 15
_TIME_TO_STOP = 15
"""Seconds, besides the time that the app may take to answer."""
_JOB_DEADLINE = 45
"""Seconds for which PostgreSQL may leave a background job's statement unanswered. It is above the wait for a lock."""


class ListenOptions(NamedTuple):
    host: str
    port: int
    tls: Tls | None
    metrics: tuple[str, int] | None
    sync_every: float
    scan_every: float
    forward_timeout: float
    save_rejected: Path | None
    drills: FailureDrills


async def listen(
    profiles: Sequence[Profile], options: ListenOptions, api_of: Callable[[Profile], "Api"], log: Log
) -> int:
    """Serve until a signal comes, and return the exit status."""
    for profile in profiles:
        profile.db.deadline = _JOB_DEADLINE
    services = [ProfileService(profile, log) for profile in profiles]
    for profile in profiles:
        for need, command in profile.missing(profile.provider.needs_to_receive).items():
            log.problem(profile.name, f"Webhooks are refused until there is a {need}. Run `{command}`", "warning")
    for service in services:
        if clash := service.key_clash(services):
            raise clash
    rejected = Rejected(options.save_rejected) if options.save_rejected else None
    webhooks = Webhooks(services, log, options.drills, rejected)
    await asyncio.gather(*(service.open() for service in services))
    stopping = asyncio.Event()
    signalled = asyncio.create_task(until_signalled())
    jobs = [asyncio.create_task(job) for service in services for job in service.jobs()]
    watchers = [asyncio.create_task(watch_chains(service, log, options.scan_every)) for service in services]
    watchers += [asyncio.create_task(look_up_subscriptions(service, api_of, log)) for service in services]
    timeout = options.forward_timeout
    forwarders = [asyncio.create_task(_forward(service, services, log, timeout, stopping)) for service in services]
    async with AsyncExitStack() as servers:
        warn = partial(log.problem, None, level="warning")
        url = await servers.enter_async_context(serving(webhooks, options.host, options.port, options.tls, warn=warn))
        if options.metrics:
            from wsctl.receiver.metrics import Metrics

            metrics_url = await servers.enter_async_context(serving(Metrics(services, log), *options.metrics, None, 32))
            log.info(None, f"Metrics are at {metrics_url}/metrics")
        for service in services:
            threading.Thread(target=_keep_syncing, args=(service, api_of, options.sync_every, log), daemon=True).start()
        gc.freeze()
        log.info(None, f"Listening on {url} for {', '.join(service.name for service in services)}", url)
        # Only `signalled` should end. If another task does, its exception stops the process for a supervisor to see.
        tasks = [signalled, *jobs, *watchers, *forwarders]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
        log.info(None, "Finishing the requests under way")
        stopping.set()
        _end_within(timeout + _TIME_TO_STOP, signalled.result(), log)
    for task in (*jobs, *watchers):
        task.cancel()
    await asyncio.wait([*jobs, *watchers, *forwarders], timeout=timeout + 5)
    await asyncio.gather(*(service.close() for service in services))
    return signalled.result()


def _end_within(seconds: float, status: int, log: Log) -> None:
    """Whatever has been acknowledged is on disk, so nothing that hangs is worth waiting for."""

    def end() -> None:
        log.problem(None, f"Still not finished after {seconds:g} s, so ending now. Check the disk and the store.")
        log.close()
        os._exit(status)

    timer = threading.Timer(seconds, end)
    timer.daemon = True
    timer.start()


async def _forward(
    service: ProfileService, services: Sequence[ProfileService], log: Log, timeout: float, stopping: asyncio.Event
) -> None:
    while not (service.config.destination or stopping.is_set()):
        await asyncio.sleep(0.1)
    if service.config.destination:
        from wsctl.receiver.forwarder import Forwarder

        await Forwarder(service, log, timeout, stopping, services).run()


def _keep_syncing(service: ProfileService, api_of: Callable[[Profile], "Api"], every: float, log: Log) -> None:
    """This thread may be killed at any moment, which a sync survives.

    A restored profile forwards nothing until a sync has worked, so that sync runs even if `every` is 0.
    """
    interval = every or _SYNC_RETRY
    while True:
        is_urgent = True
        try:
            profile = service.profile.reopen()
            with closing(profile.db), service.watchdog.watching("sync", max(interval, PATIENCE)) as note_progress:
                is_urgent = policy.load(profile.db).awaits_sync
                if is_urgent or every:
                    _sync(profile, api_of, log, note_progress)
            if not every:
                return
            is_urgent = False
        except Error as error:
            log.problem(service.name, f"Sync failed: {error.with_hint}")
        except Exception as fault:
            log.problem(service.name, f"Sync failed: {fault!r}")
        clock.sleep(min(interval, _SYNC_RETRY) if is_urgent else interval)


def _sync(profile: Profile, api_of: Callable[[Profile], "Api"], log: Log, note_progress: Callable[[], None]) -> None:
    if profile.missing(profile.provider.needs_to_manage):
        policy.stop_awaiting_sync(profile.db)  # without API credentials, no sync can ever run
        return
    from wsctl.ingest.sync import sync

    api = api_of(profile)
    with closing(api.http):
        result = sync(profile, api, advance=lambda events: note_progress())
    if result.new:
        log.info(profile.name, f"Sync fetched {counted(result.new, 'event')} that had not come by webhook")
    for key_id in result.retired_keys:
        log.problem(profile.name, f"Retired the key {key_id}: the provider no longer signs with it", "warning")
