"""WalletShield's events: the stages of an activity, balance reconciliations, and tests."""

from hashlib import sha256
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, convert, field

from wsctl import jsontext
from wsctl.addresses import plain
from wsctl.providers.events import (
    DamagedJson,
    Event,
    Facts,
    Id,
    Reader,
    Stage,
    TransferState,
    fingerprint,
    require,
    storable,
    storable_number,
)
from wsctl.providers.records import BalanceChange
from wsctl.providers.walletshield.networks import NETWORKS
from wsctl.providers.walletshield.reconciliation import RawAmount, check_amount, check_reconciliation
from wsctl.times import zoned_time

_Index = Annotated[int, Meta(ge=0)]

# For each confirmation_status: the event type that carries it, the policy that yields it, its state and its step.
_STATUSES: dict[str, tuple[str, str | None, TransferState, int]] = {
    "detected": ("wallet.activity.detected", "finalized", "pending", 0),
    "confirmed": ("wallet.activity.confirmed", "confirmations", "final", 0),
    "finalized": ("wallet.activity.confirmed", "finalized", "final", 1),
    "reverted": ("wallet.activity.reverted", None, "reverted", 0),
}


class _Policy(Struct, gc=False):
    mode: Literal["finalized", "confirmations"]
    additional_blocks: Annotated[int, Meta(ge=1, le=10000)] | None = None


class _Common(Struct, kw_only=True, gc=False):
    schema_version: Literal["1.0"]
    event_type: str
    event_id: Id
    network: str
    chain: str
    is_testnet: bool
    simulated: bool
    asset: Literal["USDT"]
    occurred_at: Any
    confirmation_policy: _Policy
    client_reference: Any
    balance_snapshot: Any

    def __post_init__(self) -> None:
        network, policy = NETWORKS.get(self.network), self.confirmation_policy
        if network is None or network.chain != self.chain or network.testnet != self.is_testnet:
            raise ValueError("network, chain and is_testnet do not fit together")
        if (policy.mode == "finalized") != (policy.additional_blocks is None):
            raise ValueError("additional_blocks does not fit the confirmation policy")


class _Movement(_Common, kw_only=True):
    direction: Literal["in", "out", "self", "none"]
    amount_raw: RawAmount
    amount: str
    decimals: Annotated[int, Meta(ge=0, le=255)]


class _Activity(_Movement, kw_only=True):
    subscription_id: Id
    activity_id: Id | None = None
    event_kind: Literal["transfer", "self_transfer", "mint", "burn", "balance_adjustment", "test"]
    confirmation_status: Literal["detected", "confirmed", "finalized", "reverted"]
    token_contract: Id
    address: Id
    tx_hash: Id
    block_hash: Annotated[str, Meta(min_length=1)]
    block_time: Annotated[str, Meta(min_length=1)]
    block_number: _Index
    transaction_index: _Index
    event_index: _Index
    event_index_scope: str
    sender: Any = field(name="from")
    to: Any
    reverts_event_id: Id | None
    reverts_activity_id: Any = None


class _Test(_Movement, kw_only=True):
    delivery_id: Id
    event_kind: Literal["test"]
    confirmation_status: Literal["simulated"]


_NULL_IN_A_TEST = (
    *("subscription_id", "token_contract", "address", "tx_hash", "block_number", "block_hash", "block_time"),
    *("transaction_index", "event_index", "event_index_scope", "from", "to", "reverts_event_id"),
)


class WalletShieldReader(Reader):
    id_field = "event_id"
    type_field = "event_type"
    transport_fields = ("delivery_id",)
    page_field = "data"
    balance_change_type = "wallet.balance.reconciled"

    def interpret(self, payload: dict[str, Any], pulled: bool) -> Event:
        match payload.get("event_type"):
            case "wallet.activity.confirmed" | "wallet.activity.detected" | "wallet.activity.reverted":
                return self._activity(convert(payload, _Activity))
            case "wallet.balance.reconciled":
                return _reconciled(payload)
            case "webhook.test":
                return _test(payload)
        raise ValueError("unknown event type")

    def may_revert(self, body: DamagedJson) -> list[str]:
        targets = body.values("reverts_activity_id", "reverts_event_id")
        if not targets and "revert" not in " ".join(body.values("event_type", "confirmation_status")).lower():
            return []
        # The hash is the last resort: it also matches the transaction's other logs, and its copy in a later block.
        return [*targets, *body.values("activity_id")] or body.values("tx_hash")

    def balance_change(self, body: bytes) -> BalanceChange | None:
        event = jsontext.decode(body)
        if event["is_testnet"]:
            return None
        raw, gap = int(event["delta_raw"]), event["coverage_gap"]
        amount = f"+{event['delta']}" if raw > 0 else event["delta"]
        first, last = gap["from_block"], gap["through_block"]
        return BalanceChange(event["network"], event["address"], event["asset"], amount, raw, first, last)

    def as_pushed(self, pulled_body: bytes) -> bytes:
        delivery_id = f"dlv_replay_{sha256(pulled_body).hexdigest()[:24]}"
        return pulled_body.replace(b"{", f'{{"delivery_id":"{delivery_id}",'.encode(), 1)

    def _activity(self, event: _Activity) -> Event:
        status = event.confirmation_status
        event_type, policy, state, step = _STATUSES[status]
        if event.event_type != event_type or policy not in (None, event.confirmation_policy.mode):
            raise ValueError("confirmation_status does not fit the event type or the policy")
        if event.simulated or event.event_index_scope != ("transaction" if event.chain == "TRON" else "block"):
            raise ValueError("simulated or event_index_scope does not fit a real event on this chain")
        _check_links(event)
        check_amount(event.amount, event.amount_raw, event.decimals, "amount")
        # Older events have no `activity_id`, so a reversal is linked by the id of the event that it takes back.
        transfer_id = event.activity_id or event.reverts_event_id or event.event_id
        coordinates = fingerprint(
            *(event.network, event.token_contract, event.address, event.tx_hash, event.block_hash),
            *(event.block_number, event.transaction_index, event.event_index, event.sender, event.to),
            *(event.direction, event.event_kind, event.amount_raw, event.decimals),
        )
        occurred_at = zoned_time(event.occurred_at)
        facts = Facts(
            direction=event.direction if event.direction in ("in", "out") else "other",
            kind=event.event_kind,
            amount=event.amount,
            amount_raw=event.amount_raw,
            decimals=event.decimals,
            asset=event.asset,
            network=event.network,
            testnet=event.is_testnet,
            contract=event.token_contract,
            address=event.address,
            sender=storable(event.sender) or None,
            recipient=storable(event.to) or "",
            tx_hash=event.tx_hash,
            block_number=storable_number(event.block_number),
            block_hash=storable(event.block_hash),
            transaction_index=storable_number(event.transaction_index),
            event_index=storable_number(event.event_index),
        )
        stage = Stage(
            id=transfer_id,
            credit_key=f"{event.network}:{plain(event.address)}:{transfer_id}",
            state=state,
            provider_status=status,
            facts=facts,
            subscription_id=event.subscription_id,
            step=step,
            provisional=status == "confirmed",
            reference=storable(event.client_reference),
            occurred_at=zoned_time(event.block_time) or occurred_at,
        )
        reverts = event.reverts_event_id
        digest = fingerprint(coordinates, status, transfer_id, reverts)
        return Event(event.event_id, event.subscription_id, digest, event_type, "accepted", occurred_at, stage, reverts)


def _check_links(event: _Activity) -> None:
    if event.confirmation_status == "reverted":
        require(event.reverts_event_id not in (None, event.event_id), "the reversal names no other event")
        require(event.reverts_activity_id in (None, event.activity_id), "the reversal names another activity")
    elif event.reverts_event_id is not None:
        raise ValueError("only a reversal has reverts_event_id")
    elif event.confirmation_status == "detected":
        require(event.activity_id and event.reverts_activity_id is None, "the detection's activity ids are wrong")


def _reconciled(payload: dict[str, Any]) -> Event:
    event = convert(payload, _Common)
    check_reconciliation(payload)
    occurred_at = zoned_time(event.occurred_at)
    require(occurred_at is not None, "occurred_at is no real time")
    digest = fingerprint(payload["observed_before"]["balance_raw"], payload["delta_raw"])
    return Event(event.event_id, payload["subscription_id"], digest, event.event_type, "audit_only", occurred_at)


def _test(payload: dict[str, Any]) -> Event:
    event = convert(payload, _Test)
    check_amount(event.amount, event.amount_raw, event.decimals, "amount")
    require(event.simulated and event.is_testnet, "a test event must be simulated, on a testnet")
    require(all(payload.get(name, "") is None for name in _NULL_IN_A_TEST), "a test event has chain fields")
    return Event(event.event_id, event.delivery_id, "", event.event_type, "test", zoned_time(event.occurred_at))


READER = WalletShieldReader
