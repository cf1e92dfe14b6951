"""What an event says, in words that are the same for every provider. Reading one uses no store or network."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from hashlib import sha256
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from wsctl import jsontext
from wsctl.providers.records import BalanceChange

EventState = Literal["accepted", "test", "audit_only", "quarantined", "conflict"]
TransferState = Literal["pending", "final", "failed", "reverted"]
QUARANTINED = "quarantined"
SMOKE_TYPE = "wsctl.smoke.unknown_type"
"""`smoke --receiver` sends this as an unknown event type. It is stored as a test, not quarantined."""

# These limit what is stored and indexed: PostgreSQL takes no NUL, and no very long key.
Id = Annotated[str, Meta(pattern=r"\A[!-~]{1,128}\Z")]
Text = Annotated[str, Meta(pattern=r"\A[^\x00]{0,512}\Z")]
_MAX_REVERTED = 100
_is_id = re.compile(r"[!-~]{1,128}").fullmatch


class Facts(Struct, frozen=True, array_like=True, gc=False):
    """What an event says about the money itself. What it does not say is None.

    These are stored by position, so a new field goes last.
    """

    direction: str | None = None
    kind: str | None = None
    """`transfer`, or the provider's word for another movement, such as `mint`."""
    amount: str | None = None
    amount_raw: str | None = None
    decimals: int | None = None
    asset: str | None = None
    network: str | None = None
    testnet: bool | None = None
    contract: str | None = None
    address: str | None = None
    sender: str | None = None
    recipient: str | None = None
    """Set only if the provider names both parties beside the watched `address`. Empty if it is unreadable."""
    tx_hash: str | None = None
    block_number: int | None = None
    block_hash: str | None = None
    transaction_index: int | None = None
    event_index: int | None = None
    customer: str | None = None
    """Whose money it is, if the provider says."""


class Stage(Struct, array_like=True, gc=False):
    """What one event says about a transfer."""

    id: str
    credit_key: str
    state: TransferState
    provider_status: str
    facts: Facts
    subscription_id: str = ""
    step: int = 0
    """Orders the provider's statuses that share a `state`: PQPA's PENDING (0) comes before CONFIRMED (1)."""
    provisional: bool = False
    """The provider calls it final after a number of confirmations, and the chain may still take it back."""
    reference: str | None = None
    occurred_at: float | None = None


class Event(Struct, array_like=True, gc=False):
    """An event in wsctl's own terms.

    `id` and `scope` together identify it. The scope tells apart events that a provider sends under one id, such as the
    copies for two subscriptions. `digest` is a hash of the facts that must not change, so a second event with the same
    id and scope and another digest is a conflict, and not a repeat.
    """

    id: str
    scope: str
    digest: str
    type: str
    state: EventState = "accepted"
    occurred_at: float | None = None
    stage: Stage | None = None
    reverts: str | None = None
    """The id of an event in the same scope that this one takes back."""
    note: str | None = None
    snapshot: bool = False
    """True for a record that was read from the provider's API and is not an event, such as a row of WaaS's list of
    transactions. It is stored only if it says something new.
    """
    may_revert: tuple[str, ...] = ()
    """For a quarantined event that may be a reversal: the transfers, events or transactions that it names."""
    new_address: str | None = None
    """An address that the provider has just made for us."""

    @property
    def is_test(self) -> bool:
        return self.state == "test" or bool(self.stage and self.stage.facts.testnet)

    @property
    def could_move_money(self) -> bool:
        return self.stage is not None or self.state == "quarantined"


def fingerprint(*facts: object) -> str:
    return sha256(jsontext.encode(facts)).hexdigest()[:20]


def storable(label: object) -> str | None:
    """Drop a label that cannot be stored, since that is no reason to hold back a deposit."""
    return label if isinstance(label, str) and len(label) <= 512 and "\0" not in label else None


def storable_number(number: object) -> int | None:
    return number if type(number) is int and 0 <= number < 2**63 else None


class DamagedJson:
    """Finds values in a body that no parser will take: cut short, in another charset, or with a key twice."""

    def __init__(self, body: bytes) -> None:
        text = body.decode("latin-1").replace("\0", "")  # without NULs, ASCII in UTF-16 reads as ASCII
        self.text = re.sub(r"\\+u00([0-7][0-9a-fA-F])", lambda escape: chr(int(escape[1], 16)), text)

    def values(self, *keys: str) -> list[str]:
        """Every id-like value under any of these keys, at any depth."""
        pattern = rf"""\b(?:{"|".join(map(re.escape, keys))})[\\"'\s]{{0,8}}:[\\"'\s\[]{{0,32}}([^\\"'\s,{{}}\]]+)"""
        found = (match[1] for match in re.finditer(pattern, self.text))
        return [value for value in dict.fromkeys(found) if value != "null" and _is_id(value)]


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
    """The field that holds the rows in a saved page of the feed."""
    mentioning_type: str | None = None
    """The type of event that refers to other transfers, as PQPA's `collect` lists the deposits that it sweeps up. The
    inbox may lack those. `mentions` gives their ids.
    """
    new_address_type: str | None = None
    balance_change_type: str | None = None
    alarm_type: str | None = None
    """The type of event that asks the operator to act, such as a warning of low gas. `alarm` puts it in words."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self.options = options

    @abstractmethod
    def interpret(self, payload: dict[str, Any], pulled: bool) -> Event:
        """Raises ValueError, with the reason, for an event that cannot be trusted with money."""

    @abstractmethod
    def may_revert(self, body: DamagedJson) -> list[str]:
        """The ids or hashes that an unreadable event would take back, if it may be a reversal."""

    def as_pushed(self, pulled_body: bytes) -> bytes | None:
        """The webhook body for a pulled event, or None if the provider would never push it."""
        return None

    def mentions(self, body: bytes) -> list[str]:
        return []

    def balance_change(self, body: bytes) -> BalanceChange | None:
        """The change that an event of `balance_change_type` reports, or None if it is on a testnet."""
        return None

    def alarm(self, body: bytes) -> str:
        return str(self.alarm_type)

    def read(self, body: bytes, *, pulled: bool = False) -> Event:
        """Never fails: what cannot be interpreted comes back quarantined."""
        payload = None
        try:
            payload = jsontext.decode_unambiguous(body)
            require(isinstance(payload, dict), "the body is not a JSON object")
            return self.interpret(payload, pulled)
        except ValueError as problem:
            return self._quarantine(body, payload, str(problem))

    def set_aside(self, body: bytes, reason: str) -> Event:
        """Quarantines a body without parsing it, for an event that could not be stored or decided.

        Its id is made from the body's hash, in case its own id or type was the cause.
        """
        return self._quarantine(body, None, reason)

    def named_by(self, body: bytes) -> tuple[str, ...]:
        return tuple(self.may_revert(DamagedJson(body))[:_MAX_REVERTED])

    def _quarantine(self, body: bytes, payload: object, reason: str) -> Event:
        fields = payload if isinstance(payload, dict) else {}
        may_revert = self.named_by(body)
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
            note=ascii(reason)[1:-1][:300],
            may_revert=may_revert,
        )
