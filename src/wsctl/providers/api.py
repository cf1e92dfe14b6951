"""What every provider's management API can be asked. A provider overrides the parts that it has."""

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import Any, NoReturn, TypeVar

import httpx

from wsctl import jsontext
from wsctl.errors import Error, ProviderError, UsageError
from wsctl.providers.recipe import Recipe
from wsctl.providers.records import (
    Account,
    Check,
    Delivery,
    DeliveryStatus,
    Endpoint,
    Page,
    Queued,
    Rotation,
    Unwatched,
    Watch,
    missing_error,
)
from wsctl.providers.signing import Key
from wsctl.times import zoned_time
from wsctl.wire.http import Client, Reply, Trace
from wsctl.words import counted

T = TypeVar("T")
Unsettled = Callable[[], Iterable[str]]
"""Gives the ids of the inbox's transfers that are pending, or that lack their amount."""

_FEW = 5


class Api(ABC):
    statuses: Mapping[str, DeliveryStatus]
    """The common word for each of the provider's own delivery statuses."""
    feed_filters: tuple[str, ...] = ()
    feed_note: str | None = None
    """What a sync cannot find."""
    remembers_keys_for = 0
    """Seconds for which it honours an idempotency key."""
    issues_secrets = False
    """Registering and rotating return a secret, once."""
    pauses_to_change_url = False
    resends_whole_events = False
    money_types: tuple[str, ...] = ()
    """Event types that an endpoint's filter must not leave out."""
    webhook_only_types: tuple[str, ...] = ()
    """Those of them that no list of transfers has."""
    records_reach = inf
    """Seconds for which its records keep a deposit."""
    changes_old_records = False
    """A final deposit may be reversed, and `feed` would not show it."""

    def __init__(self, account: Account, trace: Trace | None) -> None:
        if not account.settings.base_url:
            raise missing_error(account.missing)
        self.account = account
        self.options = account.settings.options
        self.http = Client(account.settings.base_url, self._sign_if_able, self.judge, trace)

    @abstractmethod
    def sign(self, request: httpx.Request) -> None: ...

    @abstractmethod
    def judge(self, reply: Reply) -> Error | None: ...

    def returns_secret(self, method: str, path: str) -> str | None:
        """The command to use instead, if this call's answer holds a secret that is shown only once."""
        return None

    def probe(self) -> Check:
        """Prove the credentials with one read."""
        return Check("credentials", "pass", f"Accepted: they show {counted(len(list(self.endpoints())), 'endpoint')}.")

    # Endpoints

    def endpoints(self) -> Iterator[Endpoint]:
        self._unsupported()

    def endpoint(self, endpoint_id: str) -> Endpoint:
        found = next((endpoint for endpoint in self.endpoints() if endpoint.id == endpoint_id), None)
        return found or not_found("endpoint", endpoint_id, "webhooks list")

    def register(
        self, url: str, description: str | None, events: Sequence[str] | None, key: str
    ) -> tuple[Endpoint, Key | None]:
        self._unsupported()

    def change(self, endpoint_id: str, changes: Mapping[str, Any], key: str) -> Endpoint:
        """`changes` has some of `url`, `description`, `events` and `status`."""
        self._unsupported()

    def rotate(self, endpoint_id: str, overlap: int, key: str) -> Rotation:
        self._unsupported()

    def send_test(self, endpoint_id: str, network: str | None, scenario: str | None, key: str) -> Queued:
        self._unsupported()

    def platform_keys(self) -> list[Key]:
        """The public keys that it signs with for every customer."""
        return []

    def signing_key_id(self, endpoint: Endpoint) -> str | None:
        """Of the key that this endpoint alone is signed with."""
        return None

    # Deliveries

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
    def retry(self, delivery: Delivery, key: str) -> None: ...

    # Backfill and health

    @abstractmethod
    def feed(self, filters: Mapping[str, str], cursor: str | None, unsettled: Unsettled) -> Iterator[Page]: ...

    @abstractmethod
    def review(self, since: float | None, unconfirmed: Unsettled) -> Iterator[Page]:
        """Its records of the period that `feed` does not bring again, and those of these deposits, if it has them."""

    def watches(self) -> list[Watch]:
        """Every subscription, stopped ones too."""
        return []

    def health(self) -> list[Check]:
        """Whether it is watching the chains now."""
        return []

    def recorded_gaps(self) -> list[Unwatched]:
        """Those that overlap a subscription."""
        return []

    def coverage(self, since: float | None, is_scanned: Callable[[Unwatched], bool]) -> list[Check]:
        """Whether it, or else a scan of the chain, has seen every block."""
        return []

    def contracts(self) -> dict[str, str] | None:
        """The registered token contract of each network."""
        return None

    def _sign_if_able(self, request: httpx.Request) -> httpx.Request:
        if self.account.missing:
            raise missing_error(self.account.missing)
        self.sign(request)
        return request

    def _sign_by(self, recipe: Recipe, request: httpx.Request) -> None:
        headers = recipe.sign(
            request.method,
            request.url.raw_path.decode(),
            request.content,
            api_key=self.account.secrets["api-key"],
            secret=self.account.secrets["api-secret"],
            timestamp=recipe.stamp(time.time()),
            nonce=uuid.uuid4().hex,
        )
        request.headers.update(headers)

    def _unsupported(self) -> NoReturn:
        raise UsageError("This provider's API cannot do that.", code="unsupported")


def not_found(kind: str, name: str, command: str) -> NoReturn:
    raise ProviderError(f"There is no {kind} {name}.", f"See `wsctl {command}`.", code="not_found")


def parse(reply: Reply, make: Callable[[Any], T]) -> T:
    """Build a record from an answer. One of another shape is an error that says so."""
    try:
        return make(reply.json())
    except KeyError as name:
        raise reply.unexpected(f"it lacks or has an unknown {name}") from None
    except (TypeError, ValueError, AttributeError) as problem:
        raise reply.unexpected(problem) from None


def text(value: object) -> str | None:
    return None if value is None else value if isinstance(value, str) else jsontext.encode(value).decode()
