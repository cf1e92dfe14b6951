"""Creating and stopping WalletShield's subscriptions, so that the inbox always knows of them."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from wsctl.errors import BadRows, ProviderError, Unsupported, UsageError
from wsctl.inbox.subscriptions import learn, mark_drained
from wsctl.ingest.sync import sync
from wsctl.manage.pacing import Pace, polling
from wsctl.manage.writes import abandon, write
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.walletshield.api import WalletShieldApi
from wsctl.providers.walletshield.records import Raw, Subscription
from wsctl.providers.walletshield.subscriptions import (
    LiveSubscriptions,
    SubscriptionRequest,
    Terms,
    wanted,
)

WantedRow = tuple[str, str, str | None, bool]
"""A network, an address, a reference, and whether the stage before finality is sent too."""
_START_WAIT = 60


class SheetRowOutcome(Struct):
    line: int
    outcome: str
    id: str | None
    network: str
    address: str
    reference: str | None


class Subscriber:
    def __init__(self, profile: Profile, api: WalletShieldApi, warn: Callable[[str], None]) -> None:
        self._profile, self._api, self._warn = profile, api, warn

    @classmethod
    def of(cls, profile: Profile, api: Api, warn: Callable[[str], None]) -> "Subscriber":
        if not isinstance(api, WalletShieldApi):
            raise Unsupported(f"{profile.provider.title} has no subscriptions.")
        return cls(profile, api, warn)

    def missing(
        self, rows: Sequence[WantedRow], endpoint_id: str | None, at_row: Callable[[int], AbstractContextManager[None]]
    ) -> list[SubscriptionRequest]:
        """The subscriptions in `rows` that the endpoint lacks. The error for a bad row is raised inside
        `at_row(index)`, so that the caller can add the row's line number."""
        requests: dict[SubscriptionRequest, int] = {}
        for index, (network, address, reference, notify_detected) in enumerate(rows):
            with at_row(index):
                try:
                    request = wanted(network, address, reference, Terms(endpoint_id or "", notify_detected, None))
                except ValueError as problem:
                    raise UsageError(f"{problem}.") from None
                if any((request.network, request.address) == (other.network, other.address) for other in requests):
                    raise UsageError("This address is subscribed to twice.")
                requests[request] = index
        live = LiveSubscriptions(self._api.subscriptions())
        for index, obstacle in live.obstacles(requests, [state.network for state in self._api.networks()]).items():
            with at_row(index):
                raise UsageError(f"The provider would refuse it: {obstacle}.")
        return [request for request in requests if not live.here(request)]

    def create_missing(self, rows: Sequence[WantedRow], endpoint_id: str) -> None:
        """Then waits a while for them to start, and makes all the account's subscriptions known to the inbox."""
        pace, made = Pace(100), []
        for request in self.missing(rows, endpoint_id, lambda index: nullcontext()):
            pace.wait()
            made.append(self.create(request, None).id)
        for _ in polling(_START_WAIT):
            watches = self._api.watches()
            if all(watch.start_block is not None for watch in watches if watch.id in made):
                break
        learn(self._profile, watches)

    def create(self, request: SubscriptionRequest, wait: float | None) -> Subscription:
        """With `wait`, it polls for that many seconds until the subscription covers new blocks."""
        live = LiveSubscriptions(self._api.subscriptions(network=request.network, address=request.address))
        self._warn_of_other_endpoints(live, request)
        subscription = self._send(request)
        for _ in polling(wait) if wait is not None and not subscription.covering else ():
            subscription = self._api.subscription(subscription.id)
            if subscription.covering or subscription.status == "stopped":
                learn(self._profile, [subscription.as_watch()])  # it has its first block now
                break
        return subscription

    def stop(self, subscription: Subscription, with_sync: bool) -> Raw:
        """Stopping cancels the queued deliveries, so their events are pulled first."""
        if with_sync:
            sync(self._profile, self._api)
        answer = self._api.stop(subscription.id)
        if with_sync:  # what came between the two calls was still watched, and must not be held
            sync(self._profile, self._api)
        stopped = replace(subscription, status="stopped", raw={"stop_block": answer.get("stop_block")})
        learn(self._profile, [stopped.as_watch()])
        mark_drained(self._profile, [subscription.id])
        return answer

    def plan(
        self, sheet: Path, lines: Mapping[SubscriptionRequest, int], endpoint_id: str
    ) -> dict[SubscriptionRequest, SheetRowOutcome]:
        """Raises if the provider would refuse any row."""
        rows = {}
        self._api.endpoint(endpoint_id)
        live = LiveSubscriptions(self._api.subscriptions())
        if obstacles := live.obstacles(lines, [state.network for state in self._api.networks()]):
            raise BadRows(sheet, obstacles, "Nothing was sent.")
        for request, line in lines.items():
            self._warn_of_other_endpoints(live, request)
            outcome, found_id = ("exists", found.id) if (found := live.here(request)) else ("planned", None)
            rows[request] = SheetRowOutcome(
                line, outcome, found_id, request.network, request.address, request.reference
            )
        return rows

    def carry_out(
        self, plan: dict[SubscriptionRequest, SheetRowOutcome], rate: float, advance: Callable[[int], None]
    ) -> None:
        pace = Pace(rate)
        for request, row in plan.items():
            if row.id:
                abandon(self._profile, request.body())  # an interrupted run did create it
            else:
                pace.wait()
                row.id, row.outcome = self._send(request).id, "created"
                advance(1)

    def _warn_of_other_endpoints(self, live: LiveSubscriptions, request: SubscriptionRequest) -> None:
        for other in live.elsewhere(request):
            self._warn(
                f"The endpoint {other.endpoint_id} watches {request.address} too: each deposit will be sent to both."
            )

    def _send(self, request: SubscriptionRequest) -> Subscription:
        body, terms = request.body(), request.terms
        words = ["--endpoint", terms.endpoint_id, "--network", request.network, "--address", request.address]
        words += ["--reference", request.reference] if request.reference else []
        words += ["--confirmations", str(terms.confirmations)] if terms.confirmations else []
        words += ["--notify-detected"] if terms.notify_detected else []
        command = f"walletshield subscriptions create {shlex.join(words)}"
        made = write(self._profile, self._api, command, body, partial(self._api.subscribe, body), sets_state=True)
        learn(self._profile, [made.as_watch()])
        if made.notify_detected != terms.notify_detected:
            message = f"WalletShield made {made.id} with notify_detected={made.notify_detected}, which was not asked."
            raise ProviderError(message, "Stop it, and create it again.", code="subscription_differs")
        return made
