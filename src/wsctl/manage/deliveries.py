"""Finding deliveries, and following them to their end."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import cast, get_args

from msgspec import Struct

from wsctl.errors import UsageError
from wsctl.manage.pacing import polling
from wsctl.manage.writes import write
from wsctl.profile.profile import Profile
from wsctl.providers.capabilities import DeliveriesApi, EndpointsApi
from wsctl.providers.records import Delivery, DeliveryStatus, QueuedTest
from wsctl.times import rfc3339, within


class Filter(Struct, frozen=True):
    status: str | None = None
    endpoint_id: str | None = None
    event_id: str | None = None
    since: float | None = None
    until: float | None = None
    error: str | None = None

    def options(self) -> str:
        options = {
            "--status": self.status,
            "--endpoint": self.endpoint_id,
            "--event-id": self.event_id,
            "--since": rfc3339(self.since),
            "--until": rfc3339(self.until),
            "--error": self.error,
        }
        return " ".join(f"{name} {shlex.quote(value)}" for name, value in options.items() if value)


def find(api: DeliveriesApi, wanted: Filter) -> Iterator[Delivery]:
    own_statuses, has_status = _status_filter(api, wanted.status)
    lists = (api.deliveries(status or None, wanted.endpoint_id) for status in own_statuses or [""])
    listed = _checking_endpoint(api, wanted.endpoint_id, chain.from_iterable(lists))
    timed = wanted.since is not None or wanted.until is not None
    return (
        delivery
        for delivery in (_distinct(listed) if len(own_statuses) > 1 else listed)
        if has_status(delivery)
        and wanted.event_id in (None, delivery.event_id)
        and (not timed or within(delivery.moment, wanted.since, wanted.until))
        and (wanted.error is None or wanted.error.lower() in delivery.cause.lower())
    )


def died_since(api: DeliveriesApi, since: float | None) -> Iterator[Delivery]:
    return (delivery for delivery in find(api, Filter("dead")) if within(api.died_by(delivery), since, None))


def _status_filter(api: DeliveriesApi, word: str | None) -> tuple[list[str], Callable[[Delivery], bool]]:
    """The provider's own statuses to ask for, and the test for what comes back."""
    if word is None:
        return [], lambda _: True
    word = word.lower()
    if word == "failing":
        return api.failing_statuses(), api.is_failing
    if word in get_args(DeliveryStatus):
        return api.provider_statuses(cast(DeliveryStatus, word)), lambda delivery: delivery.status == word
    for own in api.statuses:
        if own.lower() == word:
            return [own], lambda delivery: delivery.provider_status.lower() == word
    known = dict.fromkeys([*get_args(DeliveryStatus), "failing", *(own.lower() for own in api.statuses)])
    raise UsageError(f"{word!r} is not a delivery status.", f"Choose one of: {', '.join(known)}.")


def _checking_endpoint(api: DeliveriesApi, endpoint_id: str | None, found: Iterator[Delivery]) -> Iterator[Delivery]:
    """If the list is empty, check that the endpoint exists: a mistyped id must not pass for good news."""
    if first := next(found, None):
        yield first
        yield from found
    elif endpoint_id:
        api.require(EndpointsApi).endpoint(endpoint_id)


def _distinct(deliveries: Iterable[Delivery]) -> Iterator[Delivery]:
    """A delivery whose status changes between two lists appears in both."""
    seen = set()
    for delivery in deliveries:
        if delivery.id not in seen:
            seen.add(delivery.id)
            yield delivery


def follow(
    api: DeliveriesApi, before: list[Delivery], timeout: float, *, until_failure: bool = False
) -> dict[str, Delivery]:
    """The latest state of deliveries that were just requeued. A delivery that has not changed is left out."""
    waiting = {delivery.id: delivery for delivery in before}
    latest = {}
    for _ in polling(timeout):
        for delivery in api.find_deliveries(waiting).values():
            if _progress(delivery) != _progress(waiting[delivery.id]) or delivery.id in latest:
                latest[delivery.id] = delivery
                if delivery.status != "pending" or (until_failure and api.is_failing(delivery)):
                    del waiting[delivery.id]
        if not waiting:
            break
    return latest


def await_quiet(api: DeliveriesApi, deliveries: list[Delivery], timeout: float) -> None:
    """Wait until none of the deliveries is pending. The pending list is short, unlike the whole history."""
    ours = {delivery.id for delivery in deliveries}
    for _ in polling(timeout):
        if not any(delivery.id in ours for delivery in find(api, Filter("pending"))):
            return


def _progress(delivery: Delivery) -> tuple[object, ...]:
    return delivery.provider_status, delivery.attempts, delivery.last_attempt_at


def send_test(
    profile: Profile, api: EndpointsApi, endpoint_id: str, network: str | None, scenario: str | None
) -> QueuedTest:
    send = partial(api.send_test, endpoint_id, network, scenario)
    options = "".join(f" --{name} {value}" for name, value in (("network", network), ("scenario", scenario)) if value)
    return write(profile, api, f"webhooks test {endpoint_id}{options}", ["test", endpoint_id, network, scenario], send)


def await_test(api: DeliveriesApi, endpoint_id: str, queued: QueuedTest, timeout: float) -> Delivery | None:
    """The test's delivery once it has ended, or as it stands when the time is up."""
    delivery = None
    for _ in polling(timeout):
        if delivery_id := queued.delivery_id or (delivery and delivery.id):
            delivery = api.delivery(delivery_id)
        else:
            delivery = next(find(api, Filter(endpoint_id=endpoint_id, event_id=queued.event_id)), None)
        if delivery and delivery.status != "pending":
            break
    return delivery
