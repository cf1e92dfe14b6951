"""Sending the outbox to the operator's app. A slow app holds no lock, so it never slows an acknowledgement."""

import asyncio
from collections.abc import Sequence
from contextlib import closing, suppress

from wsctl import clock
from wsctl.errors import Error
from wsctl.forwarding import sending
from wsctl.forwarding.app import Destination, destination, disable
from wsctl.inbox.repository.queue import Lease
from wsctl.receiver import store_calls
from wsctl.receiver.log import Log
from wsctl.receiver.service import ProfileService
from wsctl.redaction import inert
from wsctl.wire.sender import Answer, Sender

IN_FLIGHT = 64
_IDLE = 0.25
_OVERLOADED = (429, 502, 504)
_MAX_THROTTLE = 60
_GONE = 410


class Forwarder:
    def __init__(
        self, service: ProfileService, log: Log, timeout: float, stop: asyncio.Event, peers: Sequence[ProfileService]
    ) -> None:
        self._peers, self._decider = peers, service.decider
        self._service, self._log, self._timeout = service, log, timeout
        self._sending: set[asyncio.Task[None]] = set()
        self._results: list[sending.SendResult] = []
        self._throttled_until = self._next_clock_check = 0.0
        self._gone_url: str | None = None
        self._stopping = stop

    async def run(self) -> None:
        """Send until asked to stop, then record the results of what is still in flight."""
        with suppress(Error):
            await self._decider.writer.call(sending.wake_all)
        async with Sender(self._timeout) as sender:
            while not self._stopping.is_set():
                with self._service.watchdog.watching("forward"):
                    await self._start_due(sender)
                await self._wait_for_work()
            await asyncio.gather(*self._sending)
            await self._exchange(0)

    async def _start_due(self, sender: Sender) -> None:
        await self._pause_if_gone()
        await self._follow_clock()
        clash = self._service.key_clash(self._peers)
        self._log.condition(self._service.name, "Forwarding", clash.with_hint if clash else None)
        must_wait = clash or self._gone_url or not self._service.healthy or clock.monotonic() < self._throttled_until
        target = None if must_wait else self._service.config.destination
        for message in await self._exchange(IN_FLIGHT - len(self._sending) if target else 0):
            assert target
            self._sending.add(task := asyncio.create_task(self._send(sender, target, message)))
            task.add_done_callback(self._sending.discard)

    async def _pause_if_gone(self) -> None:
        def pause() -> None:
            profile = self._service.profile.reopen()
            with closing(profile.db), profile.db.transaction():
                if (target := destination(profile)) and target.url == self._gone_url:
                    disable(profile, app_is_gone=True)
                    again = profile.command("forwards enable URL")
                    self._log.problem(profile.name, f"Your app answered 410 Gone. Forwarding is paused until `{again}`")

        if self._gone_url:
            with suppress(Error):
                await asyncio.to_thread(pause)
                if await self._service.config.reload():
                    self._gone_url = None

    async def _follow_clock(self) -> None:
        """Shorten the waits of queued messages if the system clock has stepped back. That reads every waiting message,
        so the longer it takes, the less often it runs."""
        if (started := clock.monotonic()) >= self._next_clock_check:
            with suppress(Error):
                await self._decider.writer.call(sending.follow_clock)
            self._next_clock_check = started + min(60, 2 + 50 * (clock.monotonic() - started))

    async def _exchange(self, room: int) -> list[Lease]:
        results, self._results, stamp = self._results, [], self._service.config.stamp
        if not (results or room):
            return []
        try:
            # If this process dies, another may take a message once its lease has run out.
            lease, names = self._timeout * 1.5, (self._service.profile.provider.name, self._service.name)
            return await self._decider.writer.call(store_calls.exchange, *names, results, room, lease, stamp)
        except Exception:  # the decider reports the store's troubles
            self._results += results
            await asyncio.sleep(1)
            return []

    async def _wait_for_work(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_IDLE):
                await self._decider.may_have_messages.wait()
        await asyncio.sleep(0.002)  # so that several answers share a commit
        self._decider.may_have_messages.clear()

    async def _send(self, sender: Sender, target: Destination, message: Lease) -> None:
        answer = await sender.post(target.url, target.headers(message.id, message.body, clock.now()), message.body)
        error = None if answer.succeeded else inert(str(answer))
        outcome = "delivered" if error is None else "dead" if sending.is_last(message) else "failed"
        self._log.forwards[self._service.name, outcome] += 1
        if error:
            line = f"Forwarding {message.id} failed on attempt {message.attempts}: {error}"
            self._log.problem(self._service.name, line, "warning")
            self._back_off(answer, target)
        self._results.append(sending.SendResult(message, error, answer.retry_after))
        self._decider.may_have_messages.set()

    def _back_off(self, answer: Answer, target: Destination) -> None:
        """In Standard Webhooks, these statuses concern the whole app and not just one message."""
        if answer.status == _GONE:
            self._gone_url = target.url
        elif answer.status in _OVERLOADED or (answer.status == 503 and answer.retry_after):
            until = clock.monotonic() + min(answer.retry_after or 1, _MAX_THROTTLE)
            self._throttled_until = max(self._throttled_until, until)
