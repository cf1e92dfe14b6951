"""What an event says, in words that are the same for every provider. Reading one is pure."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from hashlib import sha256
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from wsctl import jsontext

EventState = Literal["accepted", "test", "audit_only", "quarantined", "conflict"]
TransferState = Literal["pending", "final", "failed", "reverted"]
QUARANTINED = "quarantined"
SMOKE_TYPE = "wsctl.smoke.unknown_type"
"""What `smoke --receiver` sends as a type from the future. It is a test, and no cause for alarm."""

# What a database can store and index: PostgreSQL takes no NUL, and no very long key.
Id = Annotated[str, Meta(pattern=r"\A[!-~]{1,128}\Z")]
Text = Annotated[str, Meta(pattern=r"\A[^\x00]{0,512}\Z")]
_is_id = re.compile(r"[!-~]{1,128}").fullmatch


class Stage(Struct, array_like=True, gc=False):
    """One event's account of a transfer. What it does not say is None."""

    id: str
    state: TransferState
    provider_status: str
    credit_key: str
    subscription_id: str = ""
    step: int = 0
    """Orders the provider's statuses within one state."""
    payable: bool = False
    """A deposit of real money, at a status that the provider says to credit."""
    direction: str | None = None
    amount: str | None = None
    amount_raw: str | None = None
    asset: str | None = None
    network: str | None = None
    testnet: bool | None = None
    address: str | None = None
    contract: str | None = None
    coordinates: str | None = None
    """A fingerprint of its place on the chain, where that must never change."""
    tx_hash: str | None = None
    reference: str | None = None
    occurred_at: float | None = None


class Event(Struct, array_like=True, gc=False):
    """Two events are the same one if `id` and `scope` agree, and then `digest` must agree too."""

    id: str
    scope: str
    digest: str
    type: str
    state: EventState = "accepted"
    occurred_at: float | None = None
    stage: Stage | None = None
    reverts: str | None = None
    """The id of an event in the same scope that this one takes back. In quarantine, of an event or a transfer."""
    note: str | None = None
    snapshot: bool = False
    """A row that was pulled, where nothing was sent as an event. It is kept only if it says something new."""

    @property
    def rehearsal(self) -> bool:
        return self.state == "test" or bool(self.stage and self.stage.testnet)

    @property
    def could_move_money(self) -> bool:
        return self.stage is not None or self.state == "quarantined"


def fingerprint(*facts: object) -> str:
    return sha256(jsontext.encode(facts)).hexdigest()[:20]


def storable(label: object) -> str | None:
    """A label that cannot be stored is dropped. It is no reason to hold back a deposit."""
    return label if isinstance(label, str) and len(label) <= 512 and "\0" not in label else None


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


class Reader(ABC):
    """Interprets one provider's events under one profile's options."""

    id_field: str
    type_field: str
    transport_fields: tuple[str, ...] = ()
    """Fields that differ between the pushed and the pulled copy of an event."""
    page_field: str | None = None
    """Where a saved page of the feed holds its rows."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self.options = options

    @abstractmethod
    def interpret(self, payload: dict[str, Any], pulled: bool) -> Event:
        """Raises ValueError, with the reason, for what cannot be trusted with money."""

    def reversal_target(self, payload: dict[str, Any]) -> object:
        """If an event that cannot be interpreted looks like a reversal, the id of what it takes back."""
        return None

    def as_pushed(self, pulled_body: bytes) -> bytes | None:
        """The webhook that a pulled event stands for, if it is one."""
        return None

    def read(self, body: bytes, *, pulled: bool = False) -> Event:
        """Never fails: what cannot be interpreted comes back quarantined."""
        payload = None
        try:
            payload = jsontext.decode_unambiguous(body)
            require(isinstance(payload, dict), "the body is not a JSON object")
            return self.interpret(payload, pulled)
        except ValueError as problem:
            return self._quarantine(body, payload, ascii(str(problem))[1:-1][:300])

    def _quarantine(self, body: bytes, payload: object, reason: str) -> Event:
        fields = payload if isinstance(payload, dict) else {}
        if content := {name: value for name, value in fields.items() if name not in self.transport_fields}:
            body = msgspec.json.encode(content, order="sorted")
        digest = sha256(body).hexdigest()[:20]
        event_id, event_type = str(fields.get(self.id_field, "")), str(fields.get(self.type_field, ""))
        return Event(
            event_id if _is_id(event_id) else f"unreadable:{digest}",
            f"{QUARANTINED}:{digest}",
            digest,
            event_type if _is_id(event_type) else "unknown",
            "test" if event_type == SMOKE_TYPE else "quarantined",
            reverts=target if isinstance(target := self.reversal_target(fields), str) and _is_id(target) else None,
            note=reason,
        )
