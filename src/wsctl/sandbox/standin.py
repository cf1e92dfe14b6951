"""What the stand-ins share: handling a management request, and emitting events."""

import asyncio
import os
import random
import re
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, cast

from wsctl.providers.amounts import from_raw, to_raw, trim
from wsctl.providers.fixtures import EventSpec, Payload
from wsctl.providers.provider import Asset, Provider
from wsctl.receiver.connection import Response
from wsctl.sandbox import faults
from wsctl.sandbox.blockchain import Blockchain
from wsctl.sandbox.clock import Clock, Schedule
from wsctl.sandbox.commands import Emit, Fault
from wsctl.sandbox.dispatcher import Delivery, Dispatcher
from wsctl.sandbox.ledger import Ledger
from wsctl.sandbox.settings import SandboxOptions
from wsctl.sandbox.story import State, Story, timeline
from wsctl.sandbox.web import ApiError, ApiRequest, JsonResponse, invalid, respond

LOGGED_REQUESTS = 20_000
SHOWN_EVENT_IDS = 20
# Each of these scenarios has the same events as the one that it maps to. It differs only in how they are delivered, or
# in whether the provider and the chain know of them.
_PLAIN = {
    "reversal-first": "reorg",
    "late-pending": "deposit",
    "duplicates": "deposit",
    "forged": "deposit",
    "unannounced": "deposit",
}
_LAST_EVENT_FIRST = ("reversal-first", "late-pending")
_TRIGGER_ONLY = {
    "two-subscriptions": "Subscribe twice to the address, and emit a deposit.",
    "retry-after-reorg": "Use `wsctl trigger`, which chooses the order of its webhooks.",
}


class StandIn(ABC):
    provider: Provider
    dispatcher: Dispatcher
    units: tuple[str, ...]
    """The forms in which the provider gives an amount."""
    own_faults: tuple[str, ...] = ()
    profile_options: Mapping[str, str] = {}
    assets: Sequence[Asset] = ()
    """The assets that a profile must describe to work with this stand-in. It also needs the settings in
    `profile_options`, and the credentials from `account`.
    """

    def __init__(self, settings: SandboxOptions, clock: Clock, chains: Mapping[str, Blockchain]) -> None:
        self.settings, self.clock, self.chains = settings, clock, chains
        self.rng = random.Random(None if settings.seed is None else f"{settings.seed} {self.provider.name}")
        self.ledger = Ledger()
        self.faults = faults.Faults()
        self.requests: deque[dict[str, Any]] = deque(maxlen=LOGGED_REQUESTS)
        self._rate_limit = faults.RateLimit(settings.rate_limit, clock)
        self._later: Schedule[tuple[Story, list[Payload]]] = Schedule(clock)

    @classmethod
    @abstractmethod
    def account(cls, settings: SandboxOptions) -> dict[str, str]:
        """Its credentials, by their names in a profile. They are public, and work nowhere else."""

    @abstractmethod
    def authenticate(self, call: ApiRequest) -> None: ...

    @abstractmethod
    def answer(self, call: ApiRequest, request_id: str) -> JsonResponse: ...

    @abstractmethod
    def error_response(self, error: ApiError, request_id: str) -> JsonResponse:
        """An error, in the shape that this provider uses."""

    @abstractmethod
    def spec(self, command: Emit) -> EventSpec:
        """The details, such as network and address, that all `command.count` runs of the scenario share."""

    @abstractmethod
    def state_of(self, event: Payload) -> State | None:
        """None if the event is about no transfer."""

    @abstractmethod
    def record(self, story: Story, event: Payload) -> None:
        """The event happens now: on the chain, in the provider's records and in the totals."""

    @abstractmethod
    def publish(self, story: Story, events: list[Payload]) -> list[list[Delivery]]:
        """The deliveries of these events, for each recipient."""

    def events_of(self, story: Story) -> list[Payload]:
        name = story.command.scenario
        return self.provider.fixtures.scenario(_PLAIN.get(name, name), story.spec)

    def blocked_at_edge(self, call: ApiRequest) -> bool:
        return False

    async def handle(self, call: ApiRequest) -> Response | None:
        fault = self.faults.next_for(call)
        blocked = fault == "cdn-403" or self.blocked_at_edge(call)
        response = faults.cdn_block() if blocked else self._respond(call, fault)
        self.requests.append(
            {
                "method": call.method,
                "path": call.path,
                "query": call.query_text,
                "status": response.status,
                "idempotency_key": call.headers.get("idempotency-key"),
                "fault": fault,
            }
        )
        if fault == "hang":
            await self.faults.hang()
        return None if fault in faults.UNANSWERED else response

    def _respond(self, call: ApiRequest, fault: str | None) -> Response:
        request_id = f"req_{os.urandom(8).hex()}"
        stamp = ("x-request-id", request_id)
        try:
            if fault in faults.REFUSALS:
                raise faults.refusal(fault)
            self.authenticate(call)
            self._rate_limit.admit()
            return respond(self.answer(call, request_id), stamp)
        except ApiError as error:
            return respond(self.error_response(error, request_id), stamp, *error.headers)

    def fault(self, command: Fault) -> None:
        if command.kind == "clear":
            self.faults.clear()
        elif command.kind not in faults.KINDS:
            known = ", ".join([*faults.KINDS, *self.own_faults, "clear"])
            raise invalid(f"{self.provider.title} has no fault {command.kind!r}. It has: {known}.")
        elif not re.fullmatch(r"([A-Z]+( (/.*)?)?)?", command.match):
            raise invalid("A match is the start of 'METHOD /path', such as 'POST /v1/webhooks'.")
        else:
            self.faults.arm(command)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.dispatcher.run())
            while True:
                self._happen(*await self._later.next_due())

    def catch_up(self) -> None:
        """Makes the events that are due happen at once, so that the records are current when
        `sandbox advance` returns.
        """
        for story, events in self._later.due():
            self._happen(story, events)

    async def emit(self, command: Emit) -> dict[str, Any]:
        _check_options(command)
        common = self.spec(command)
        decimals = self.provider.fixtures.token_decimals(common)
        if command.amount is not None:
            _check_amount(command.amount, decimals)
        deliveries = held = scheduled = 0
        event_ids: dict[str, None] = {}
        for number in range(1, command.count + 1):
            amount = command.amount or from_raw(self.rng.randrange(10**decimals, 10 ** (decimals + 3)), decimals)
            story = Story(command, replace(common, now=time.time(), amount=amount))
            later = timeline(self.events_of(story), self.state_of, command)
            made = self._happen(story, later.pop(0))
            for delay, events in later.items():
                self._later.add(self.clock.now() + delay, (story, events))
                scheduled += len(events)
            if command.deliver:
                deliveries += len(made)
                held += sum(d.state == "waiting" and not d.endpoint.active for d in made)
            if len(event_ids) < SHOWN_EVENT_IDS:
                event_ids |= dict.fromkeys(delivery.event_id for delivery in made)
            if number % 200 == 0:
                await asyncio.sleep(0.001)  # keep answering meanwhile
        return {
            "provider": command.provider,
            "scenario": command.scenario,
            "count": command.count,
            "deliveries": deliveries,
            "held": held,
            "scheduled": scheduled,
            "event_ids": list(event_ids)[:SHOWN_EVENT_IDS],
        }

    def _happen(self, story: Story, events: list[Payload]) -> list[Delivery]:
        command, story.spec.now = story.command, time.time()
        for event in events:
            self.record(story, event)
        by_recipient = [] if command.scenario == "unannounced" else self.publish(story, events)
        for deliveries in by_recipient:
            if command.dead:
                self.dispatcher.add_as_dead(deliveries)
            elif command.deliver:
                for delivery in deliveries:
                    delivery.send_twice = command.scenario == "duplicates"
                in_order = deliveries[::-1] if command.scenario in _LAST_EVENT_FIRST else deliveries
                self.dispatcher.send(in_order, is_listed=story.is_on_record)
        return [delivery for deliveries in by_recipient for delivery in deliveries]


def stand_in_class(provider: str) -> type[StandIn]:
    return cast("type[StandIn]", import_module(f"wsctl.sandbox.{provider}.standin").STAND_IN)


def _check_options(command: Emit) -> None:
    if command.dead and not command.deliver:
        raise invalid("--dead and --no-deliver cannot be combined.")
    if instead := _TRIGGER_ONLY.get(command.scenario):
        raise invalid(f"The sandbox has no scenario {command.scenario!r}. {instead}")
    if command.scenario == "forged" and (command.dead or not command.deliver):
        raise invalid("A forged deposit consists only of webhooks, so it cannot be --dead or --no-deliver.")
    if command.scenario in _LAST_EVENT_FIRST and (command.pending_for or command.reversed_after):
        raise invalid(f"The events of {command.scenario!r} arrive together, last first, so they cannot be spread out.")


def _check_amount(amount: str, decimals: int) -> None:
    plain = re.fullmatch(r"(0|[1-9][0-9]{0,49})(\.[0-9]+)?", amount)
    if not plain or len(trim(amount).partition(".")[2]) > decimals or not to_raw(amount, decimals):
        raise invalid(f"The amount must be a positive number such as 12.5, with at most {decimals} decimals.")
