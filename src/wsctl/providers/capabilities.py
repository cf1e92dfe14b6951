"""The optional parts of a management API. A provider's `Api` inherits those that it has."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from wsctl.check_rows import Check
from wsctl.providers.api import Api, not_found
from wsctl.providers.records import CoverageGap, Delivery, DeliveryStatus, Endpoint, QueuedTest, Rotation, Watch
from wsctl.providers.signing import Key
from wsctl.times import zoned_time
from wsctl.words import counted

MAX_LOOKUPS = 5
"""For more ids than this, reading the whole list costs fewer requests than looking each up."""


class EndpointsApi(Api):
    issues_secrets = False
    """Registering returns a signing secret, which is never shown again."""
    pauses_to_change_url = False
    money_types: tuple[str, ...] = ()
    """Event types that an endpoint's filter must not leave out."""

    @abstractmethod
    def endpoints(self) -> Iterator[Endpoint]: ...

    @abstractmethod
    def register(
        self, url: str, description: str | None, events: Sequence[str] | None, idempotency_key: str
    ) -> tuple[Endpoint, Key | None]: ...

    @abstractmethod
    def change(self, endpoint_id: str, changes: Mapping[str, Any], idempotency_key: str) -> Endpoint:
        """`changes` has some of `url`, `description`, `events` and `status`."""

    @abstractmethod
    def send_test(
        self, endpoint_id: str, network: str | None, scenario: str | None, idempotency_key: str
    ) -> QueuedTest: ...

    def endpoint(self, endpoint_id: str) -> Endpoint:
        found = next((endpoint for endpoint in self.endpoints() if endpoint.id == endpoint_id), None)
        return found or not_found("endpoint", endpoint_id, "webhooks list")

    def platform_keys(self) -> list[Key]:
        """The public keys that sign for every customer."""
        return []

    def signing_key_id(self, endpoint: Endpoint) -> str | None:
        """None unless each endpoint has a signing key of its own."""
        return None

    def probe(self) -> Check:
        return Check("credentials", "pass", f"Accepted: they show {counted(len(list(self.endpoints())), 'endpoint')}.")


class RotationApi(EndpointsApi):
    @abstractmethod
    def rotate(self, endpoint_id: str, overlap: int, idempotency_key: str) -> Rotation:
        """Replace the endpoint's signing secret. The old one stays valid for `overlap` seconds."""


class DeliveriesApi(Api):
    statuses: Mapping[str, DeliveryStatus]
    """Maps the provider's delivery statuses to wsctl's."""
    resends_whole_events = False
    """A retry sends the event again to every endpoint."""

    @abstractmethod
    def deliveries(self, status: str | None = None, endpoint_id: str | None = None) -> Iterator[Delivery]:
        """`status` is the provider's word, not wsctl's."""

    def delivery(self, delivery_id: str) -> Delivery | None:
        return next((delivery for delivery in self.deliveries() if delivery.id == delivery_id), None)

    def find_deliveries(self, ids: Collection[str]) -> dict[str, Delivery]:
        if len(ids) <= MAX_LOOKUPS:
            return {delivery.id: delivery for delivery in map(self.delivery, ids) if delivery}
        wanted, found = set(ids), {}
        for delivery in self.deliveries():
            if delivery.id in wanted:
                found[delivery.id] = delivery
                if len(found) == len(wanted):
                    break
        return found

    def provider_statuses(self, status: DeliveryStatus) -> list[str]:
        """The provider's statuses to list. An empty result means that everything must be listed."""
        return [own for own, common in self.statuses.items() if common == status]

    def failing_statuses(self) -> list[str]:
        return self.provider_statuses("pending")

    def is_failing(self, delivery: Delivery) -> bool:
        return delivery.status == "pending" and bool(delivery.attempts)

    def died_by(self, delivery: Delivery) -> float | None:
        """The latest time at which a dead delivery may have died."""
        return zoned_time(delivery.last_attempt_at) or delivery.moment

    def harmless_if_dead(self, delivery: Delivery) -> bool:
        """Whether losing this delivery loses no news of money, because it carries a test event."""
        return False

    def type_of(self, delivery: Delivery) -> str | None:
        return None

    def advice(self, delivery: Delivery) -> str | None:
        """What to do about the delivery's error, if the provider's text does not say."""
        return None

    def attempts(self, delivery_id: str) -> list[Any] | None:
        return None

    def why_not_retry(self, delivery: Delivery) -> str | None:
        return None

    @abstractmethod
    def retry(self, delivery: Delivery, idempotency_key: str) -> None: ...


class CoverageApi(Api):
    """What the provider says about which addresses and blocks it has watched."""

    @abstractmethod
    def watches(self, ids: Collection[str] | None = None) -> list[Watch]:
        """Every subscription, stopped ones too. With `ids`, others may be left out."""

    @abstractmethod
    def health(self) -> list[Check]:
        """Whether the provider is watching the chains now."""

    @abstractmethod
    def recorded_gaps(self) -> list[CoverageGap]:
        """The gaps that overlap a subscription."""

    @abstractmethod
    def coverage(self, since: float | None, is_scanned: Callable[[CoverageGap], bool]) -> list[Check]:
        """Whether every block was seen, by the provider or by a scan of the chain."""

    @abstractmethod
    def contracts(self) -> dict[str, str]:
        """The watched token contract of each network."""
