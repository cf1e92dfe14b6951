"""Everything that `listen` runs, and the order in which it stops."""

import asyncio
import gc
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wsctl.errors import Error
from wsctl.inbox.repository import policy
from wsctl.profile.profile import Profile
from wsctl.receiver.chain_watch import watch_chains
from wsctl.receiver.lane import Lane
from wsctl.receiver.log import Log
from wsctl.receiver.rejected import Rejected
from wsctl.receiver.server import Tls, serving, until_signalled
from wsctl.receiver.watchdog import PATIENCE
from wsctl.receiver.webhooks import Drills, Webhooks
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.providers.api import Api


_RETRY = 15


class Plan(NamedTuple):
    host: str
    port: int
    tls: Tls | None
    metrics: tuple[str, int] | None
    sync_every: float
    scan_every: float
    forward_timeout: float
    save_rejected: Path | None
    drills: Drills


async def listen(profiles: Sequence[Profile], plan: Plan, api_of: Callable[[Profile], "Api"], log: Log) -> int:
    """Serve until a signal comes, and return the exit status."""
    for profile in profiles:
        for need, command in profile.missing(set(profile.provider.needs_to_receive) - {"tenant-id"}).items():
            log.problem(profile.name, f"Webhooks are refused until there is a {need}: `{command}`", "warning")
    lanes = [Lane(profile, log) for profile in profiles]
    if clash := next(filter(None, (lane.key_clash(lanes) for lane in lanes)), None):
        raise clash
    webhooks = Webhooks(lanes, log, plan.drills, Rejected(plan.save_rejected) if plan.save_rejected else None)
    await asyncio.gather(*(lane.open() for lane in lanes))
    stopping = asyncio.Event()
    signalled = asyncio.create_task(until_signalled())
    keepers = [asyncio.create_task(job) for lane in lanes for job in lane.jobs()]
    watchers = [asyncio.create_task(watch_chains(lane, log, plan.scan_every)) for lane in lanes]
    forwarders = [asyncio.create_task(_forward(lane, lanes, log, plan.forward_timeout, stopping)) for lane in lanes]
    async with AsyncExitStack() as servers:
        url = await servers.enter_async_context(serving(webhooks, plan.host, plan.port, plan.tls))
        if plan.metrics:
            from wsctl.receiver.metrics import Metrics

            metrics_url = await servers.enter_async_context(serving(Metrics(lanes, log), *plan.metrics, None, 32))
            log.info(None, f"Metrics are at {metrics_url}/metrics")
        for lane in lanes:
            threading.Thread(target=_keep_syncing, args=(lane, api_of, plan.sync_every, log), daemon=True).start()
        gc.freeze()
        log.info(None, f"Listening on {url} for {', '.join(lane.name for lane in lanes)}", url)
        # Only the signal should end. If another task does, its fault stops the process, for a supervisor to see.
        tasks = [signalled, *keepers, *watchers, *forwarders]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
        log.info(None, "Finishing the requests under way")
        stopping.set()
    for watcher in watchers:
        watcher.cancel()
    await asyncio.wait([*watchers, *forwarders], timeout=plan.forward_timeout + 5)
    await asyncio.gather(*(lane.writer.close() for lane in lanes))
    return signalled.result()


async def _forward(lane: Lane, lanes: Sequence[Lane], log: Log, timeout: float, stopping: asyncio.Event) -> None:
    while not (lane.config.destination or stopping.is_set()):
        await asyncio.sleep(0.1)
    if lane.config.destination:
        from wsctl.receiver.forwarder import Forwarder

        await Forwarder(lane, log, timeout, stopping, lanes).run()


def _keep_syncing(lane: Lane, api_of: Callable[[Profile], "Api"], every: float, log: Log) -> None:
    """It may be cut off at any moment, which a sync is made for.

    Nothing is forwarded from a restored profile until a sync has worked. So that one runs even with no interval.
    """
    while True:
        is_urgent = True
        try:
            profile = lane.profile.reopen()
            with closing(profile.db), lane.watchdog.watching("sync", max(every or _RETRY, PATIENCE)) as note_progress:
                if (is_urgent := policy.load(profile.db).awaits_sync) or every:
                    _sync(profile, api_of, log, note_progress)
            if not every:
                return
            is_urgent = False
        except Error as error:
            log.problem(lane.name, f"Sync failed: {error.with_hint}")
        except Exception as fault:
            log.problem(lane.name, f"Sync failed: {fault!r}")
        time.sleep(min(every or _RETRY, _RETRY) if is_urgent else every or _RETRY)


def _sync(profile: Profile, api_of: Callable[[Profile], "Api"], log: Log, note_progress: Callable[[], None]) -> None:
    if profile.missing(profile.provider.needs_to_manage):
        policy.stop_awaiting_sync(profile.db)  # none can come
        return
    from wsctl.operations.sync import sync

    api = api_of(profile)
    with closing(api.http):
        result = sync(profile, api, advance=lambda events: note_progress())
    if result.new:
        log.info(profile.name, f"Sync fetched {counted(result.new, 'event')} that had not come by webhook")
    for key_id in result.retired_keys:
        log.problem(profile.name, f"Retired the key {key_id}: the provider no longer signs with it", "warning")
