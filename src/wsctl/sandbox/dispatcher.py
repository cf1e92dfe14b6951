"""Sending webhooks: the queue, the attempts and their outcomes. A subclass holds one provider's rules."""

import asyncio
import math
import os
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from http.client import responses
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from wsctl.errors import UsageError
from wsctl.providers.signing import Key, Scheme
from wsctl.sandbox.clock import Clock, Schedule
from wsctl.sandbox.web import ApiError
from wsctl.urls import check_url, is_loopback
from wsctl.wire.sender import Answer, Sender

CONCURRENCY = 16
TIMEOUT = 10
NOT_SENT = Answer(None, b"", 0, "not sent: the sandbox needs --allow-remote-delivery beyond loopback")
BAD_GATEWAY = Answer(502, b"Bad Gateway", 0.133)


def callback_url(url: str, code: str) -> str:
    """Providers want HTTPS on a public host. The sandbox takes plain HTTP too, on loopback."""
    try:
        return check_url(url, "The callback URL", private=True)
    except UsageError as problem:
        raise ApiError(422, code, problem.message) from None


@dataclass(eq=False)
class Endpoint:
    id: str
    url: str
    key: Key
    description: str | None = None
    active: bool = True
    created_at: float = field(default_factory=time.time)
    updated_at: float = field(default_factory=time.time)
    parked: list["Delivery"] = field(default_factory=list)
    """The deliveries that came due while the endpoint was paused."""


class Attempt(NamedTuple):
    at: float
    answer: Answer
    acknowledged: bool

    @property
    def error(self) -> str | None:
        if self.acknowledged:
            return None
        status = self.answer.status or 0
        reason = "without an acknowledgement" if status == 200 else responses.get(status, "")
        return self.answer.error or f"HTTP {status} {reason}".strip()


@dataclass(eq=False, slots=True)
class Delivery:
    endpoint: Endpoint
    event_id: str
    event_type: str
    body: bytes
    subject: str | None = None
    """The provider's own record that it is about: a transaction or a subscription."""
    number: int = 0
    created_at: float = field(default_factory=time.time)
    state: Literal["waiting", "sending", "delivered", "dead", "cancelled"] = "waiting"
    attempts: tuple[Attempt, ...] = ()
    attempts_before_retry: int = 0
    due: float = 0
    deadline: float = math.inf
    expired: bool = False
    delayed: bool = False
    send_twice: bool = False
    """If set, it is sent once more after it has been acknowledged."""
    withdrawn: bool = False

    @property
    def round(self) -> tuple[Attempt, ...]:
        return self.attempts[self.attempts_before_retry :]

    @property
    def last(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts else None


class Dispatcher(ABC):
    scheme: Scheme
    budget: int
    """How many attempts a dead delivery has had, typically."""
    typical_failure = BAD_GATEWAY
    lifetime = math.inf

    def __init__(self, clock: Clock, allow_remote: bool) -> None:
        self.clock, self.allow_remote = clock, allow_remote
        self.deliveries: list[Delivery] = []
        self.by_event: defaultdict[str, list[Delivery]] = defaultdict(list)
        # When to look at which deliveries. An entry stays when its delivery is retried or cancelled meanwhile, so
        # `_ready` checks whether the delivery is still due.
        self._reminders: Schedule[Sequence[Delivery]] = Schedule(clock)

    @abstractmethod
    def retry_delay(self, delivery: Delivery, answer: Answer) -> float | None:
        """Sandbox seconds from this failure to the next attempt, or None to give up."""

    def body(self, delivery: Delivery) -> bytes:
        return delivery.body

    def numbered(self, number: str) -> Delivery | None:
        known = number.isascii() and number.isdigit() and len(number) < 20
        return self.deliveries[int(number) - 1] if known and 0 < int(number) <= len(self.deliveries) else None

    def next_attempt_at(self, delivery: Delivery) -> float | None:
        return self.clock.wall(delivery.due) if delivery.state == "waiting" else None

    def send(self, story: Sequence[Delivery], *, is_listed: bool = True) -> None:
        """Queues the deliveries of one scenario. Their first attempts go out one after another, in the order given.

        Without `is_listed` they are left out of the provider's list of deliveries, as a forged webhook would be.
        """
        now = self.clock.now()
        for delivery in story:
            if is_listed:
                self._list(delivery)
            delivery.due, delivery.deadline = now, now + self.lifetime
        self._reminders.add(now, story)

    def add_as_dead(self, story: Sequence[Delivery]) -> None:
        """List deliveries as if every attempt had failed."""
        attempts = (Attempt(time.time(), self.typical_failure, False),) * self.budget
        for delivery in story:
            self._list(delivery)
            delivery.state, delivery.attempts = "dead", attempts

    def requeue(self, delivery: Delivery) -> None:
        """A manual retry: the delivery is due now, and gets a full set of attempts again."""
        now = self.clock.now()
        delivery.attempts_before_retry = len(delivery.attempts)
        delivery.deadline, delivery.expired, delivery.delayed = now + self.lifetime, False, True
        if delivery.state == "sending":
            delivery.send_twice = True
        else:
            self._wait(delivery, now)

    def cancel(self, delivery: Delivery) -> None:
        """An attempt that is under way goes on, but no other follows it."""
        delivery.withdrawn = True
        if delivery.state == "waiting":
            delivery.state = "cancelled"

    def set_active(self, endpoint: Endpoint, active: bool) -> None:
        endpoint.active = active
        if active:
            for delivery in endpoint.parked:
                self._reminders.add(delivery.due, [delivery])
            endpoint.parked.clear()

    async def run(self) -> None:
        slots = asyncio.Semaphore(CONCURRENCY)
        async with Sender(TIMEOUT) as sender, asyncio.TaskGroup() as tasks:
            while await slots.acquire():
                task = tasks.create_task(self._attempt_all(sender, await self._reminders.next_due()))
                task.add_done_callback(lambda _: slots.release())

    def _list(self, delivery: Delivery) -> None:
        self.deliveries.append(delivery)
        self.by_event[delivery.event_id].append(delivery)
        delivery.number = len(self.deliveries)

    def _wait(self, delivery: Delivery, due: float) -> None:
        delivery.state, delivery.due = "waiting", min(due, delivery.deadline)
        self._reminders.add(delivery.due, [delivery])

    async def _attempt_all(self, sender: Sender, story: Sequence[Delivery]) -> None:
        for delivery in story:
            while self._ready(delivery):
                delivery.state = "sending"
                started = time.time()
                self._record_attempt(delivery, started, await self._post(sender, delivery))

    def _ready(self, delivery: Delivery) -> bool:
        now, endpoint = self.clock.now(), delivery.endpoint
        if delivery.state != "waiting" or delivery.due > now:
            return False
        # A delivery that has not been tried expires only if its endpoint is paused. Otherwise, with a fast sandbox
        # clock, a short delay on this machine would expire it before it was ever sent.
        if now >= delivery.deadline and (delivery.round or not endpoint.active):
            delivery.state, delivery.expired = "dead", True
            return False
        if not endpoint.active:
            delivery.delayed = True
            endpoint.parked.append(delivery)
            if delivery.deadline < math.inf:
                self._reminders.add(delivery.deadline, [delivery])
        return endpoint.active

    async def _post(self, sender: Sender, delivery: Delivery) -> Answer:
        url, key = delivery.endpoint.url, delivery.endpoint.key
        if not (self.allow_remote or is_loopback(url)):
            return NOT_SENT
        path = urlsplit(url).path or "/"
        request = self.scheme.sign(self.body(delivery), path, key, time.time(), os.urandom(12).hex())
        return await sender.post(url, self.scheme.spell(request.headers), request.body)

    def _record_attempt(self, delivery: Delivery, started: float, answer: Answer) -> None:
        acknowledged = answer.acknowledges(self.scheme)
        answer.body = answer.body[:200]
        delivery.attempts += (Attempt(started, answer, acknowledged),)
        if acknowledged and delivery.send_twice and not delivery.withdrawn:
            delivery.state, delivery.send_twice = "waiting", False
            delivery.deadline = self.clock.now() + self.lifetime
        elif acknowledged:
            delivery.state = "delivered"
        elif delivery.withdrawn:
            delivery.state = "cancelled"
        elif (delay := self.retry_delay(delivery, answer)) is None:
            delivery.state = "dead"
        else:
            delivery.delayed = True
            self._wait(delivery, self.clock.now() + delay)
