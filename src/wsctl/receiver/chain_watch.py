"""Keeping the process that watches a profile's chains alive, and passing on what it has to say."""

import asyncio
import time
from contextlib import suppress

from wsctl.errors import Error
from wsctl.receiver.lane import Lane
from wsctl.receiver.log import Log
from wsctl.store.writer import Writer

_TICK = 0.5
_BUSY = 500
"""Webhooks a second from which the chains have to wait their turn."""


async def watch_chains(lane: Lane, log: Log, scan_every: float) -> None:
    """A profile without a node pays for no process."""
    while not lane.config.nodes:
        await asyncio.sleep(_TICK)
    from wsctl.operations.chain.watching import Orders, tick

    process, received, counted_at = Writer(lane.profile.db), lane.received, time.monotonic()
    try:
        with lane.watchdog.watching("chain") as note_progress:
            while True:
                is_busy = lane.received - received > _BUSY * (time.monotonic() - counted_at)
                received, counted_at = lane.received, time.monotonic()
                nodes = lane.config.nodes if lane.healthy else {}
                with suppress(Error):  # the lane reports the store's troubles, and a dead process is started again
                    report = await process.call(
                        tick, Orders(lane.profile.provider.name, lane.name, nodes, scan_every, is_busy)
                    )
                    for job, problem in report.problems.items():
                        log.condition(lane.name, job, problem)
                    for alarm in report.alarms:
                        log.problem(lane.name, alarm, "warning")
                    if not report.is_stalled:
                        note_progress()
                await asyncio.sleep(_TICK)
    finally:
        await process.close()
