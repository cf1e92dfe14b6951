"""Sending the outbox to the operator's app. A slow app holds no lock, so it never slows an acknowledgement."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from wsctl.errors import Error
from wsctl.inbox import outbox
from wsctl.inbox.repository.queue import Lease
from wsctl.operations.forwarding import Destination
from wsctl.receiver.lane import Lane
from wsctl.receiver.log import Log
from wsctl.redaction import inert
from wsctl.wire.sender import Sender

IN_FLIGHT = 64
_IDLE = 0.25


class Forwarder:
    def __init__(self, lane: Lane, log: Log, timeout: float, stopping: asyncio.Event, lanes: Sequence[Lane]) -> None:
        self._lanes = lanes
        self._lane, self._log, self._timeout = lane, log, timeout
        self._sending: set[asyncio.Task[None]] = set()
        self._results: list[tuple[Lease, str | None]] = []
        self._stopping = stopping

    async def run(self) -> None:
        """Until `stopping` is set, and then until what is in flight is recorded."""
        with suppress(Error):
            await self._lane.writer.call(outbox.wake_all)
        async with Sender(self._timeout) as sender:
            while not self._stopping.is_set():
                clash = self._lane.key_clash(self._lanes)
                self._log.condition(self._lane.name, "Forwarding", clash.with_hint if clash else None)
                target = None if clash else self._lane.config.destination
                room = IN_FLIGHT - len(self._sending) if target else 0
                for message in await self._exchange(room):
                    assert target
                    self._sending.add(task := asyncio.create_task(self._send(sender, target, message)))
                    task.add_done_callback(self._sending.discard)
                await self._rest()
            await asyncio.gather(*self._sending)
            await self._exchange(0)

    async def _exchange(self, room: int) -> list[Lease]:
        results, self._results = self._results, []
        if not (results or room):
            return []
        try:
            # If this process dies, another may take a message once its lease has run out.
            return await self._lane.writer.call(outbox.exchange, results, room, self._timeout * 1.5)
        except Error:  # the lane reports the store's troubles
            self._results += results
            await asyncio.sleep(1)
            return []

    async def _rest(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_IDLE):
                await self._lane.stirred.wait()
        await asyncio.sleep(0.002)  # so that several answers share a commit
        self._lane.stirred.clear()

    async def _send(self, sender: Sender, target: Destination, message: Lease) -> None:
        answer = await sender.post(target.url, target.headers(message.id, message.body, time.time()), message.body)
        error = None if answer.succeeded else inert(str(answer))
        outcome = "delivered" if error is None else "dead" if outbox.is_last(message) else "failed"
        self._log.forwards[self._lane.name, outcome] += 1
        if error:
            self._log.problem(
                self._lane.name, f"Forwarding {message.id}, attempt {message.attempts}: {error}", "warning"
            )
        self._results.append((message, error))
        self._lane.stirred.set()
