"""Rows of the inbox, and the records that operators and their apps see."""

from collections.abc import Iterable
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import astuple

from wsctl import jsontext
from wsctl.inbox.states import Transfer
from wsctl.providers.amounts import readable
from wsctl.providers.signing import Request
from wsctl.store.database import Database, Row
from wsctl.times import rfc3339


class StoredEvent(Struct, gc=False):
    """The fields are the columns of the table `events`."""

    event_id: str
    ordinal: int
    """Numbers the rows with this id, so two writers that race for one collide. A unique key with the scope and the
    digest would do that too, at twice the pages to write."""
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
    """When it occurred, or the best guess. Forwarding goes by this."""
    path: str | None
    headers: str | None
    """JSON. An event that was pulled has none."""
    body: bytes
    seq: int | None = None

    def request(self) -> Request:
        headers = {"content-type": "application/json", **jsontext.decode(self.headers.encode())} if self.headers else {}
        return Request(self.path, headers, self.body, self.received_at)


EVENT_COLUMNS = StoredEvent.__struct_fields__
TRANSFER_COLUMNS = Transfer.__struct_fields__
SELECT_EVENTS = f"SELECT {', '.join(EVENT_COLUMNS)} FROM events"
SELECT_TRANSFERS = f"SELECT {', '.join(TRANSFER_COLUMNS)} FROM transfers"
_CHANGING = [name for name in TRANSFER_COLUMNS if name not in ("id", "subscription_id")]
_ASSIGNMENTS = ", ".join(f"{name} = ?" for name in _CHANGING)
_UPDATE_TRANSFER = f"UPDATE transfers SET {_ASSIGNMENTS} WHERE id = ? AND subscription_id = ?"


def load_transfer(row: Row) -> Transfer:
    transfer = Transfer(*row)
    # SQLite has no booleans.
    transfer.payable, transfer.forwarded = bool(transfer.payable), bool(transfer.forwarded)
    transfer.testnet = None if transfer.testnet is None else bool(transfer.testnet)
    return transfer


def insert_events(db: Database, events: Iterable[StoredEvent]) -> None:
    *columns, _seq = EVENT_COLUMNS  # the store numbers them
    db.insert("events", columns, [astuple(event)[: len(columns)] for event in events])


def insert_transfers(db: Database, transfers: Iterable[Transfer]) -> None:
    db.insert("transfers", TRANSFER_COLUMNS, [astuple(transfer) for transfer in transfers])


def update_transfers(db: Database, transfers: Iterable[Transfer]) -> None:
    names = (*_CHANGING, "id", "subscription_id")
    db.each(_UPDATE_TRANSFER, [tuple(getattr(transfer, name) for name in names) for transfer in transfers])


class EventRecord(Struct):
    provider: str
    event_id: str
    type: str
    state: str
    source: str
    received_at: str
    occurred_at: str | None
    transfer_id: str | None
    subscription_id: str | None
    note: str | None
    seq: int | None
    raw: Any


def event_record(provider: str, event: StoredEvent) -> EventRecord:
    # What was understood is JSON, and on one line it can be passed on without being parsed.
    embeddable = event.state == "accepted" and b"\n" not in event.body and b"\r" not in event.body
    return EventRecord(
        provider=provider,
        event_id=event.event_id,
        type=event.type,
        state=event.state,
        source=event.source,
        received_at=rfc3339(event.received_at),
        occurred_at=rfc3339(event.occurred_at),
        transfer_id=event.transfer_id,
        subscription_id=event.subscription_id or None,
        note=event.note,
        seq=event.seq,
        raw=Raw(event.body) if embeddable else jsontext.decode_or_text(event.body),
    )


class TransferRecord(Struct):
    provider: str
    id: str
    subscription_id: str | None
    credit_key: str
    direction: str | None
    amount: str | None
    amount_raw: str | None
    asset: str | None
    network: str | None
    testnet: bool | None
    address: str | None
    tx_hash: str | None
    reference: str | None
    state: str
    provider_status: str
    hold: str | None
    creditable: bool
    occurred_at: str | None
    first_received_at: str
    token_contract: str | None

    @property
    def value(self) -> str | None:
        """For tables."""
        return readable(self.amount, self.amount_raw)


def transfer_record(provider: str, transfer: Transfer) -> TransferRecord:
    return TransferRecord(
        provider=provider,
        id=transfer.id,
        subscription_id=transfer.subscription_id or None,
        credit_key=transfer.credit_key,
        direction=transfer.direction,
        amount=transfer.amount,
        amount_raw=transfer.amount_raw,
        asset=transfer.asset,
        network=transfer.network,
        testnet=transfer.testnet,
        address=transfer.address,
        tx_hash=transfer.tx_hash,
        reference=transfer.reference,
        state=transfer.state,
        provider_status=transfer.provider_status,
        hold=transfer.hold,
        creditable=transfer.creditable,
        occurred_at=rfc3339(transfer.occurred_at),
        first_received_at=rfc3339(transfer.first_received_at),
        token_contract=transfer.contract,
    )
