"""Runs the process that watches a profile's chains, and logs what it reports."""

import asyncio
from contextlib import suppress

from wsctl.errors import Error
from wsctl.receiver.log import Log
from wsctl.receiver.service import ProfileService
from wsctl.store.writer import Writer

_TICK = 0.5


async def watch_chains(service: ProfileService, log: Log, scan_every: float) -> None:
    """The process starts only once the profile has a node."""
    while not service.config.nodes:
        await asyncio.sleep(_TICK)
    from wsctl.chains.watching import WatchOptions, tick

    process = Writer(service.profile.db)
    try:
        with service.watchdog.watching("chain") as note_progress:
            while True:
                nodes = service.config.nodes if service.healthy else {}
                options = WatchOptions(service.profile.provider.name, service.name, nodes, scan_every)
                with suppress(Error):  # the service reports store errors, and a dead process is restarted
                    report = await process.call(tick, options)
                    for job, problem in report.problems.items():
                        log.condition(service.name, job, problem)
                    for alarm in report.alarms:
                        log.problem(service.name, alarm, "warning")
                    if not report.is_stalled:
                        note_progress()
                await asyncio.sleep(_TICK)
    finally:
        await process.close()
