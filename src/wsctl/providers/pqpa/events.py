"""PQPA's events. They have no id, so one is built from the fields that make a callback distinct."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, convert

from wsctl import jsontext
from wsctl.providers.amounts import trim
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
    storable_number,
)

_Amount = Annotated[str, Meta(pattern=r"\A(0|[1-9][0-9]{0,77})(\.[0-9]{1,78})?\Z")]
_RecordId = Annotated[int, Meta(ge=0, le=2**63 - 1)]

# A CONFIRMED recharge is on the chain but not yet the merchant's: only SETTLED is final.
_RECHARGE: dict[str, tuple[TransferState, int]] = {
    "PENDING": ("pending", 0),
    "CONFIRMED": ("pending", 1),
    "SETTLED": ("final", 0),
    "FAILED": ("failed", 0),
}
# PQPA's list of withdrawal statuses is incomplete, so any other status is pending.
_WITHDRAW: dict[str, tuple[TransferState, int]] = {
    "BROADCASTED": ("pending", 1),
    "CONFIRMING": ("pending", 2),
    "SUCCESS": ("final", 0),
    "FAILED": ("failed", 0),
}


class _Record(Struct, rename="camel", kw_only=True, gc=False):
    id: _RecordId
    chain_id: _RecordId
    chain_token_id: _RecordId
    amount: _Amount
    tx_hash: Text | None = None
    block_height: Any = None


class _Recharge(_Record, kw_only=True):
    address: Text
    tx_status: Literal["PENDING", "CONFIRMED", "SETTLED", "FAILED"]


class _Outgoing(_Record, kw_only=True):
    to_address: Text


class _Withdraw(_Outgoing, kw_only=True):
    app_order_no: Text
    status: Id


class _Collect(_Outgoing, kw_only=True):
    status: Id


class PqpaReader(Reader):
    id_field = "id"
    type_field = "event"
    mentioning_type = "collect"

    def interpret(self, payload: dict[str, Any], pulled: bool) -> Event:
        match payload.get("event", "recharge" if pulled else None):
            case "recharge":
                recharge = convert(payload, _Recharge)
                status: str = recharge.tx_status
                stage = _stage("recharge", recharge, status, _RECHARGE[status], recharge.address)
                return _event("recharge", f"{recharge.id}:{status}", recharge, recharge.address, stage)
            case "withdraw":
                withdraw = convert(payload, _Withdraw)
                status, address = withdraw.status, withdraw.to_address
                stage = _stage("withdraw", withdraw, status, _WITHDRAW.get(status, ("pending", 0)), address)
                stage.reference = withdraw.app_order_no
                return _event("withdraw", f"{withdraw.app_order_no}:{status}", withdraw, address, stage)
            case "collect":
                collect = convert(payload, _Collect)
                return _event("collect", f"{collect.id}:{collect.status}", collect, collect.to_address)
            case "chain_event":
                seen = convert(payload, _Outgoing)
                return _event("chain_event", str(seen.id), seen, seen.to_address)
        raise ValueError("unknown event type")

    def mentions(self, body: bytes) -> list[str]:
        numbers = jsontext.decode(body).get("relatedRechargeIds")
        return [f"recharge:{number}" for number in numbers if storable_number(number)] if type(numbers) is list else []

    def may_revert(self, body: DamagedJson) -> list[str]:
        """PQPA documents no reversal, so any status of a recharge that is not known to be good may be one."""
        statuses = {*body.values("txStatus")}
        if statuses <= {"PENDING", "CONFIRMED", "SETTLED"} and (statuses or "recharge" not in body.values("event")):
            return []
        return [f"recharge:{number}" for number in body.values("id")] or body.values("txHash")


def _stage(kind: str, record: _Record, status: str, rank: tuple[TransferState, int], address: str) -> Stage:
    facts = Facts(
        direction="in" if kind == "recharge" else "out",
        amount=record.amount,
        # These are PQPA's internal ids. Its chainId is not an EVM chain id.
        asset=f"token:{record.chain_token_id}",
        network=f"chain:{record.chain_id}",
        address=address,
        tx_hash=record.tx_hash or None,
        block_number=storable_number(record.block_height) or None,
    )
    return Stage(f"{kind}:{record.id}", f"pqpa:{kind}:{record.id}", rank[0], status, facts, step=rank[1])


def _event(kind: str, suffix: str, record: _Record, address: str, stage: Stage | None = None) -> Event:
    address = address.lower() if address.startswith("0x") else address
    digest = fingerprint(record.id, record.chain_id, record.chain_token_id, trim(record.amount), address)
    return Event(f"{kind}:{suffix}", "", digest, kind, stage=stage)


READER = PqpaReader
