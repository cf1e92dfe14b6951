"""The records that operators and their apps see."""

from typing import Any

from msgspec import Raw, Struct

from wsctl import jsontext
from wsctl.inbox.model import Inbox, StoredEvent
from wsctl.money.model import CHAIN_SCAN, Basis, Entry, Transfer
from wsctl.times import rfc3339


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
    # An accepted event's body is known to be valid JSON. If it is on one line, it can be embedded without parsing.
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
    profile: str | None
    sender: str | None
    decimals: int | None
    block_number: int | None
    block_hash: str | None
    event_index: int | None
    chain: str | None
    symbol: str | None
    holds: list[dict[str, str]]
    why_not: str | None
    chain_status: str | None
    chain_ref: str | None
    chain_detail: str | None
    basis: Basis | None
    disputes: list[dict[str, str]]
    taken_back: bool


def transfer_record(inbox: Inbox, transfer: Transfer) -> TransferRecord:
    return TransferRecord(
        provider=inbox.provider.name,
        id=transfer.id,
        subscription_id=None if transfer.subscription_id in ("", CHAIN_SCAN) else transfer.subscription_id,
        credit_key=transfer.credit_key,
        direction=transfer.direction,
        amount=transfer.amount,
        amount_raw=transfer.amount_raw,
        asset=transfer.asset,
        network=transfer.network,
        testnet=None if transfer.testnet is None else bool(transfer.testnet),  # SQLite has no booleans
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
        profile=inbox.name,
        sender=transfer.sender,
        decimals=transfer.decimals,
        block_number=transfer.block_number,
        block_hash=transfer.block_hash,
        event_index=transfer.event_index,
        chain=transfer.chain,
        symbol=transfer.symbol,
        holds=[{"code": hold.code, "detail": hold.detail} for hold in transfer.holds],
        why_not=transfer.why_not,
        chain_status=transfer.chain_status,
        chain_ref=transfer.chain_ref,
        chain_detail=transfer.chain_detail,
        basis=transfer.basis,
        disputes=[{"code": dispute.code, "detail": dispute.detail} for dispute in transfer.disputes],
        taken_back=bool(transfer.claimed and not transfer.creditable),
    )


class EntryRecord(Struct):
    seq: int | None
    at: str
    kind: str
    credit_key: str
    transfer_id: str
    amount: str | None
    amount_raw: str | None
    chain: str | None
    symbol: str | None
    address: str | None
    reference: str | None
    basis: Basis
    chain_ref: str | None
    reason: str | None
    actor: str
    profile: str | None


def entry_record(inbox: Inbox, entry: Entry) -> EntryRecord:
    """An asset that has no symbol goes by the provider's name for it."""
    fields: dict[str, Any] = {name: getattr(entry, name) for name in EntryRecord.__struct_fields__[:-1]}
    fields.update(at=rfc3339(entry.at), symbol=entry.symbol or entry.asset)
    return EntryRecord(**fields, profile=inbox.name)
