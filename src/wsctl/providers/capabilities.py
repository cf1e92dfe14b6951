"""The optional parts of a management API. A provider's `Api` inherits those that it has."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from wsctl.providers.api import Api, not_found
from wsctl.providers.records import Check, CoverageGap, Delivery, DeliveryStatus, Endpoint, QueuedTest, Rotation, Watch
from wsctl.providers.signing import Key
from wsctl.times import zoned_time
from wsctl.words import counted

_FEW = 5


class EndpointsApi(Api):
    """Managing the URLs that webhooks are sent to."""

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
        """The public keys that it signs with for every customer."""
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
    """Listing and retrying the provider's attempts to send webhooks."""

    statuses: Mapping[str, DeliveryStatus]
    """wsctl's word for each of the provider's own delivery statuses."""
    resends_whole_events = False
    """A retry sends the event again to every endpoint."""

    @abstractmethod
    def deliveries(self, status: str | None = None, endpoint_id: str | None = None) -> Iterator[Delivery]:
        """`status` is one of the provider's own."""

    def delivery(self, delivery_id: str) -> Delivery | None:
        return next((delivery for delivery in self.deliveries() if delivery.id == delivery_id), None)

    def find_deliveries(self, ids: Collection[str]) -> dict[str, Delivery]:
        """A few are looked up. Many cost fewer requests when they are picked out of the list."""
        if len(ids) <= _FEW:
            return {delivery.id: delivery for delivery in map(self.delivery, ids) if delivery}
        wanted, found = set(ids), {}
        for delivery in self.deliveries():
            if delivery.id in wanted:
                found[delivery.id] = delivery
                if len(found) == len(wanted):
                    break
        return found

    def provider_statuses(self, status: DeliveryStatus) -> list[str]:
        """What to ask for. With none, everything is listed."""
        return [own for own, common in self.statuses.items() if common == status]

    def failing_statuses(self) -> list[str]:
        return self.provider_statuses("pending")

    def is_failing(self, delivery: Delivery) -> bool:
        """Pending after a failed attempt."""
        return delivery.status == "pending" and bool(delivery.attempts)

    def died_by(self, delivery: Delivery) -> float | None:
        """The latest time at which a dead delivery may have died."""
        return zoned_time(delivery.last_attempt_at) or delivery.moment

    def harmless_if_dead(self, delivery: Delivery) -> bool:
        """It is a test."""
        return False

    def type_of(self, delivery: Delivery) -> str | None:
        return None

    def advice(self, delivery: Delivery) -> str | None:
        """What to do about its error, where the provider's word for it does not say."""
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
    def watches(self) -> list[Watch]:
        """Every subscription, stopped ones too."""

    @abstractmethod
    def health(self) -> list[Check]:
        """Whether it is watching the chains now."""

    @abstractmethod
    def recorded_gaps(self) -> list[CoverageGap]:
        """The gaps that overlap a subscription."""

    @abstractmethod
    def coverage(self, since: float | None, is_scanned: Callable[[CoverageGap], bool]) -> list[Check]:
        """Whether it, or else a scan of the chain, has seen every block."""

    @abstractmethod
    def contracts(self) -> dict[str, str]:
        """The token contract that it watches on each network."""
