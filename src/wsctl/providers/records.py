"""What the management APIs hold, in words that are the same for every provider."""

from collections.abc import Mapping
from typing import Any, Literal
from unicodedata import normalize

from msgspec import Struct

from wsctl.errors import CredentialError
from wsctl.providers.signing import Key
from wsctl.times import rfc3339, zoned_time

DeliveryStatus = Literal["pending", "delivered", "dead", "cancelled"]


class Settings(Struct, frozen=True):
    base_url: str | None = None
    callback_paths: tuple[str, ...] = ()
    tenant_id: str | None = None
    auth_recipe: str | None = None
    options: dict[str, str] = {}


class Account(Struct, frozen=True):
    settings: Settings
    secrets: Mapping[str, str]
    missing: Mapping[str, str]
    """What management calls need and the profile lacks, each with the way to supply it."""

    def __repr__(self) -> str:
        return f"Account({self.settings.base_url!r})"


def missing_error(missing: Mapping[str, str]) -> CredentialError:
    return CredentialError(f"Not set: {', '.join(missing)}.", "; ".join(missing.values()))


class Endpoint(Struct):
    id: str
    url: str
    status: Literal["active", "paused"]
    description: str | None
    events: list[str] | None
    created_at: str | None
    raw: dict[str, Any]


class Delivery(Struct, gc=False):
    id: str
    event_id: str | None
    endpoint_id: str | None
    status: DeliveryStatus
    provider_status: str
    attempts: int | None
    http_status: int | None
    error: str | None
    created_at: str | None
    last_attempt_at: str | None
    next_attempt_at: str | None
    raw: dict[str, Any]
    profile: str | None = None

    @property
    def moment(self) -> float | None:
        """The time that --since and --until compare with. WaaS gives no time of creation."""
        return zoned_time(self.created_at or self.last_attempt_at or self.next_attempt_at)

    @property
    def when(self) -> str | None:
        return rfc3339(self.moment)

    @property
    def last_error(self) -> str | None:
        return self.cause if self.status != "delivered" and (self.error or self.http_status) else None

    @property
    def cause(self) -> str:
        status = f"HTTP {self.http_status}" if self.http_status else None
        if self.error and status and str(self.http_status) not in self.error:
            return f"{self.error} ({status})"
        return self.error or status or "no error recorded"


class QueuedTest(Struct):
    """A test event that the provider has accepted, and not yet delivered."""

    event_id: str
    delivery_id: str | None
    raw: dict[str, Any]


class FeedPage(Struct):
    """Part of a feed, and the cursor to save with it."""

    rows: list[bytes]
    cursor: str | None = None
    unknown: list[str] = []
    """Transfers that were asked for, and that the provider does not know."""
    has_more: bool = False
    """True if more pages follow. They may reverse a deposit on this one, so messages to the app wait for them."""


class Watch(Struct):
    """A subscription, as the inbox stores it. The address is normalised by `addresses.plain`."""

    id: str
    network: str
    address: str
    created_at: float | None
    stopped: bool = False
    stopped_at: float | None = None
    reference: str | None = None
    start_block: int | None = None
    stop_block: int | None = None


class CoverageGap(Struct):
    """Blocks that the provider did not collect. `first` and `last` are included."""

    network: str
    first: int
    last: int
    watches: list[Watch]
    """The subscriptions that may have missed a payment there."""


class BalanceChange(Struct):
    """A net change that the provider reports instead of the transfers in some blocks."""

    network: str
    address: str
    asset: str
    amount: str
    """Signed with + or -."""
    raw: int
    first: int
    last: int


class Rotation(Struct):
    key: Key
    previous_key_id: str | None
    previous_expires_at: float | None


def checked_reference(reference: str | None) -> str | None:
    """Normalised, since macOS may save "ü" as two characters and a rerun must still recognise the row."""
    if reference and (len(reference) > 128 or "\n" in reference):
        raise ValueError("a reference is one line of at most 128 characters")
    return normalize("NFC", reference) if reference else None


def utc(text: object) -> str | None:
    return rfc3339(zoned_time(text))
