"""What the inbox keeps besides the money: the events themselves."""

from hashlib import sha256
from typing import NamedTuple, Protocol

from msgspec import Struct

from wsctl import jsontext
from wsctl.money.model import Claim, SubscriptionStatus
from wsctl.providers.events import Stage
from wsctl.providers.provider import Provider
from wsctl.providers.signing import Request
from wsctl.store.database import Database

PRUNED = b'{"wsctl_pruned":"'


class Inbox(Protocol):
    """The part of a profile that storing and deciding need. It is not encrypted, so it takes no key."""

    @property
    def db(self) -> Database: ...
    @property
    def provider(self) -> Provider: ...
    @property
    def name(self) -> str | None: ...


class KeylessInbox(NamedTuple):
    """An Inbox for a process that has no key to the profile."""

    db: Database
    provider: Provider
    name: str | None


class StoredEvent(Struct, gc=False):
    """The fields are the columns of the table `events`."""

    event_id: str
    ordinal: int
    """Counts the rows that share an `event_id`, which makes the pair unique."""
    scope: str
    digest: str
    type: str
    state: str
    note: str | None
    transfer_id: str | None
    subscription_id: str | None
    reverts: str | None
    source: str
    occurred_at: float | None
    received_at: float
    dated_at: float
    """When the event occurred, or the best guess. A pulled event is forwarded only if this is recent."""
    path: str | None
    headers: str | None
    """The signature's headers as JSON. A pulled event has none."""
    body: bytes
    seq: int | None = None

    @property
    def signed(self) -> bool:
        return self.headers is not None

    @property
    def is_pruned(self) -> bool:
        return self.state in ("accepted", "test") and self.body[: len(PRUNED)] == PRUNED

    def request(self) -> Request:
        headers = {"content-type": "application/json", **jsontext.decode(self.headers.encode())} if self.headers else {}
        return Request(self.path, headers, self.body, self.received_at)


def pruned_body(body: bytes) -> bytes:
    """What a pruned event keeps of its payload."""
    return PRUNED + sha256(body).hexdigest()[:32].encode() + b'"}'


def claim_of(event: StoredEvent, stage: Stage, subscription: SubscriptionStatus) -> Claim:
    return Claim(
        event_id=event.event_id,
        scope=event.scope,
        digest=event.digest,
        state=stage.state,
        provider_status=stage.provider_status,
        step=stage.step,
        provisional=stage.provisional,
        facts=stage.facts,
        reference=stage.reference,
        occurred_at=stage.occurred_at,
        reverts=event.reverts,
        signed=event.signed,
        subscription=subscription,
    )
