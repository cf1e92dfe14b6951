"""WaaS's events.

A transaction event shows the transaction as it is when the webhook is sent. So its state is read from `data.status`,
and never from the event's type: even TRANSACTION_CREATED may say COMPLETED.
"""

from collections.abc import Mapping
from typing import Annotated, Any, cast

from msgspec import Meta, Struct, convert

from wsctl.jsontext import decode, pick
from wsctl.providers.events import (
    DamagedJson,
    Event,
    Facts,
    Id,
    Reader,
    Stage,
    Text,
    TransferState,
    fingerprint,
    require,
    storable,
)
from wsctl.providers.provider import pairs
from wsctl.providers.waas import EVENT_TYPES, TRANSACTION_FIELDS
from wsctl.times import zoned_time

# Every status that the document names. Others stay pending unless the profile maps them.
_STATES: dict[str, TransferState] = {
    "SUBMITTED": "pending",
    "CONFIRMING": "pending",
    "COMPLETED": "final",
    "REVERSED": "reverted",
}
# Any other status, such as an undocumented failure, is ordered after these two.
_STEPS, _LATE = {"SUBMITTED": 0, "CONFIRMING": 1}, 2

_RawAmount = Annotated[str, Meta(pattern=r"\A[0-9]{1,78}\Z")] | Annotated[int, Meta(ge=0)]


class _Envelope(Struct, rename="camel", gc=False):
    event_id: Id
    type: str
    data: dict[str, Any]
    created_at: Any = None


class _Transaction(Struct, gc=False):
    """WaaS documents the first three fields. The rest are optional, and found by `transaction_paths`."""

    id: Id
    kind: Id
    status: Id
    amount_raw: _RawAmount | None = None
    asset: Text | int | None = None
    network: Text | int | None = None
    address: Text | None = None
    sender: Any = None
    tx_hash: Text | None = None
    reference: Text | int | None = None
    created_at: Any = None
    updated_at: Any = None


class _Reversal(Struct, rename="camel"):
    deposit_id: Id


class _ManualCredit(Struct, rename="camel"):
    case_id: Id | int
    asset_id: Text | int
    amount_raw: _RawAmount
    wallet_id: Text | int


def _text(value: str | int | None) -> str | None:
    return None if value in (None, "") else str(value)


def transaction_paths(options: Mapping[str, str]) -> dict[str, str]:
    documented = {"id": "id", "kind": "kind", "status": "status"}
    return documented | TRANSACTION_FIELDS | pairs(options.get("transaction-fields", ""))


class WaasReader(Reader):
    id_field = "eventId"
    type_field = "type"
    new_address_type = "WALLET_CREATED"
    alarm_type = "VAULT_GAS_LOW"

    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(options)
        mapped = pairs(options.get("status-map", ""))
        self.states = {status.upper(): cast(TransferState, state) for status, state in mapped.items()} | _STATES
        self.paths = transaction_paths(options)
        self.page_field = options.get("transactions-items", "items")

    def interpret(self, payload: dict[str, Any], pulled: bool) -> Event:
        if pulled and "eventId" not in payload:
            row = self._transaction(payload)
            event = _event(f"{row.id}:{row.status}", "transaction", zoned_time(row.updated_at), self._stage(row, None))
            event.snapshot = True
            return event
        envelope = convert(payload, _Envelope)
        require(envelope.type in EVENT_TYPES, "unknown event type")
        occurred_at = zoned_time(envelope.created_at)
        match envelope.type:
            case "TRANSACTION_CREATED" | "TRANSACTION_STATUS_UPDATED":
                stage = self._stage(self._transaction(envelope.data), occurred_at)
            case "DEPOSIT_REVERSED":
                deposit_id = convert(envelope.data, _Reversal).deposit_id
                stage = Stage(deposit_id, f"waas:{deposit_id}", "reverted", "REVERSED", Facts("in"), step=_LATE)
            case "MANUAL_DEPOSIT_CREDITED":
                stage = _manual_credit(convert(envelope.data, _ManualCredit), occurred_at)
            case "WALLET_CREATED":
                address = storable(envelope.data.get("address")) or None
                return Event(envelope.event_id, "", "", envelope.type, "accepted", occurred_at, new_address=address)
            case "WEBHOOK_TEST":
                return Event(envelope.event_id, "", "", envelope.type, "test", occurred_at)
            case _:
                return Event(envelope.event_id, "", "", envelope.type, "accepted", occurred_at)
        return _event(envelope.event_id, envelope.type, occurred_at, stage)

    def alarm(self, body: bytes) -> str:
        data = decode(body).get("data", {})
        vault = f"{data.get('address')} on {data.get('networkKey')}"
        return f"VAULT_GAS_LOW: {vault} has {data.get('balanceRaw')} raw of {data.get('assetId')} for gas"

    def may_revert(self, body: DamagedJson) -> list[str]:
        states = {self.states.get(status.upper()) for status in body.values("status")}
        if "REVERS" in body.text.upper() or "depositId" in body.text or states & {"reverted", "failed"}:
            return body.values("depositId", "id")
        return []

    def _transaction(self, data: dict[str, Any]) -> _Transaction:
        return convert({name: pick(data, path) for name, path in self.paths.items()}, _Transaction)

    def _stage(self, row: _Transaction, occurred_at: float | None) -> Stage:
        facts = Facts(
            direction="in" if row.kind == "DEPOSIT" else "out" if row.kind.startswith("WITHDRAW") else "other",
            amount_raw=None if row.amount_raw is None else str(int(row.amount_raw)),
            asset=_text(row.asset),
            network=_text(row.network),
            address=_text(row.address),
            sender=storable(row.sender) or None,
            tx_hash=_text(row.tx_hash),
            customer=_text(row.reference),
        )
        return Stage(
            id=row.id,
            credit_key=f"waas:{row.id}",
            state=self.states.get(row.status.upper(), "pending"),
            provider_status=row.status,
            facts=facts,
            step=_STEPS.get(row.status.upper(), _LATE),
            occurred_at=zoned_time(row.created_at) or occurred_at,
        )


def _manual_credit(credit: _ManualCredit, occurred_at: float | None) -> Stage:
    return Stage(
        id=str(credit.case_id),
        credit_key=f"waas:{credit.case_id}",
        state="final",
        provider_status="MANUAL_DEPOSIT_CREDITED",
        facts=Facts("in", amount_raw=str(int(credit.amount_raw)), asset=_text(credit.asset_id)),
        reference=_text(credit.wallet_id),
        occurred_at=occurred_at,
    )


def _event(event_id: str, event_type: str, occurred_at: float | None, stage: Stage) -> Event:
    """WaaS may send the same event id again with a newer status. The status goes into the event's `scope`, so that this
    is stored as a new event and not dropped as a repeat.
    """
    facts = stage.facts
    digest = fingerprint(stage.id, facts.direction, facts.amount_raw, facts.asset, facts.address)
    return Event(event_id, stage.provider_status, digest, event_type, "accepted", occurred_at, stage)


READER = WaasReader
