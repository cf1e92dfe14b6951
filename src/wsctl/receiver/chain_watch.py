"""Keeping the process that watches a profile's chains alive, and passing on what it has to say."""

import asyncio
import time
from contextlib import suppress

from wsctl.errors import Error
from wsctl.receiver.log import Log
from wsctl.receiver.service import ProfileService
from wsctl.store.writer import Writer

_TICK = 0.5
_BUSY = 500
"""Webhooks a second from which the chains have to wait their turn."""


async def watch_chains(service: ProfileService, log: Log, scan_every: float) -> None:
    """A profile without a node pays for no process."""
    while not service.config.nodes:
        await asyncio.sleep(_TICK)
    from wsctl.operations.chain.watching import WatchOptions, tick

    process, received, counted_at = Writer(service.profile.db), service.received, time.monotonic()
    try:
        with service.watchdog.watching("chain") as note_progress:
            while True:
                is_busy = service.received - received > _BUSY * (time.monotonic() - counted_at)
                received, counted_at = service.received, time.monotonic()
                nodes = service.config.nodes if service.healthy else {}
                with suppress(Error):  # the service reports the store's troubles, and a dead process is started again
                    report = await process.call(
                        tick, WatchOptions(service.profile.provider.name, service.name, nodes, scan_every, is_busy)
                    )
                    for job, problem in report.problems.items():
                        log.condition(service.name, job, problem)
                    for alarm in report.alarms:
                        log.problem(service.name, alarm, "warning")
                    if not report.is_stalled:
                        note_progress()
                await asyncio.sleep(_TICK)
    finally:
        await process.close()
