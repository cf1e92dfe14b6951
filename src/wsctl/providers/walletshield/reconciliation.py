"""`wallet.balance.reconciled`: a net change of balance across blocks that were never scanned.

It is never a payment. On the EVM networks, the balances before and after are each read at a named block. On Nile,
TRON's testnet, they are two snapshots of whatever the latest balance was.
"""

from datetime import datetime
from hashlib import sha256
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, convert

from wsctl import jsontext
from wsctl.providers.amounts import from_raw, trim
from wsctl.providers.events import Id, require
from wsctl.providers.walletshield.networks import NETWORKS, canonical_address

NULL_FIELDS = (
    *("activity_id", "tx_hash", "block_hash", "block_number", "block_time", "transaction_index"),
    *("event_index", "event_index_scope", "from", "to", "direction", "amount_raw", "amount"),
    *("balance_snapshot", "reverts_event_id", "reverts_activity_id"),
)

RawAmount = Annotated[str, Meta(pattern=r"\A(0|[1-9][0-9]{0,77})\Z")]
_Height = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_TronHash = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
_UtcTime = Annotated[str, Meta(pattern=r"\A\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,6})?(Z|\+00:00)\Z")]


def check_amount(amount: str, raw: str, decimals: int, name: str) -> None:
    require(len(raw) < 78 or int(raw) < 2**256, f"{name}_raw is past uint256")
    exact = from_raw(raw, decimals)
    if amount != exact and (amount.endswith(".") or trim(amount) != exact or amount.count(".") != 1):
        raise ValueError(f"{name} does not equal {name}_raw at {decimals} decimals")


class _Balance(Struct):
    balance_raw: RawAmount
    balance: str


class _Pinned(_Balance):
    block_number: _Height
    block_hash: Annotated[str, Meta(pattern=r"\A0x[0-9a-f]{64}\Z")]
    consistency: Literal["block_pinned"]


class _Snapshot(_Balance):
    block_number: None
    block_hash: None
    consistency: Literal["latest"]
    snapshot_id: Annotated[str, Meta(pattern=r"\A[1-9][0-9]{0,18}\Z")]
    queried_at: _UtcTime


class _Gap(Struct):
    from_block: _Height
    through_block: _Height
    transfer_details_available: bool


class _NileGap(_Gap):
    before_block_hash: _TronHash
    through_block_hash: _TronHash


class _Reconciled(Struct):
    subscription_id: Id
    recovery_run_id: Id
    reconciliation_id: str
    chain_id: int | None
    token_contract: str
    decimals: int
    address: str
    client_reference: str | None
    occurred_at: _UtcTime
    event_kind: Literal["balance_reconciliation"]
    confirmation_status: Literal["reconciled"]
    boundary_finality: Literal["finalized"]
    payment_eligible: bool
    reason: str
    change_direction: str
    delta_raw: str
    delta: str


class _Evm(_Reconciled):
    observed_before: _Pinned
    observed_after: _Pinned
    coverage_gap: _Gap


class _Nile(_Reconciled):
    observed_before: _Snapshot
    observed_after: _Snapshot
    coverage_gap: _NileGap
    balance_comparison_scope: Literal["observed_snapshots"]


def recovery_reason(chain: str) -> str:
    return "authorized_bsc_backlog_recovery" if chain == "BSC" else "authorized_backlog_recovery"


def identity(payload: dict[str, Any]) -> str:
    """The hash that both of the event's ids must carry."""
    parts = [payload[name] for name in ("recovery_run_id", "network", "token_contract", "address")]
    before, after = payload["observed_before"], payload["observed_after"]
    if payload["chain"] == "TRON":
        parts += ["observed_snapshots", before["snapshot_id"], after["snapshot_id"]]
    else:
        parts += [before["block_hash"], after["block_hash"]]
    return sha256(jsontext.encode(parts)).hexdigest()


def check_reconciliation(payload: dict[str, Any]) -> None:
    """The caller must already have checked the fields that all events share."""
    network = NETWORKS[payload["network"]]
    event = _nile(payload) if network.chain == "TRON" else _evm(payload)
    require(all(payload.get(name, "") is None for name in NULL_FIELDS), "a transfer field is not null")
    require(network.on_demand, "this network is never reconciled")
    registered = (network.chain_id, network.contract, network.decimals)
    require((event.chain_id, event.token_contract, event.decimals) == registered, "not the network's USDT")
    require(canonical_address(payload["network"], event.address) == event.address, "address is not canonical")
    require(not event.payment_eligible and not payload["simulated"], "payment_eligible or simulated is set")
    require(event.reason == recovery_reason(network.chain), "reason does not fit the network")
    digest = identity(payload)
    ids = (payload["event_id"], event.reconciliation_id)
    require(ids == (f"evt_{digest}", f"rec_{digest}"), "the ids are not the hash of the evidence")
    gap = event.coverage_gap
    require(1 <= gap.from_block <= gap.through_block, "coverage_gap is empty")
    require(not gap.transfer_details_available, "coverage_gap claims transfer details")
    for observed in (event.observed_before, event.observed_after):
        check_amount(observed.balance, observed.balance_raw, event.decimals, "balance")
    delta = int(event.observed_after.balance_raw) - int(event.observed_before.balance_raw)
    require(delta and event.delta_raw == str(delta), "delta_raw is not the non-zero change of balance")
    check_amount(event.delta, event.delta_raw, event.decimals, "delta")
    direction = "net_increase" if delta > 0 else "net_decrease"
    require(event.change_direction == direction, "change_direction contradicts delta_raw")


def _evm(payload: dict[str, Any]) -> _Evm:
    event = convert(payload, _Evm)
    before, after, gap = event.observed_before, event.observed_after, event.coverage_gap
    snapshot_fields = {"balance_comparison_scope", "snapshot_id", "queried_at"}
    present = {*payload, *payload["observed_before"], *payload["observed_after"]}
    require(snapshot_fields.isdisjoint(present), "EVM evidence carries Nile's snapshot fields")
    require(before.block_hash != after.block_hash, "both balances are pinned to one block")
    edges = (before.block_number + 1, after.block_number)
    require((gap.from_block, gap.through_block) == edges, "coverage_gap does not span the two blocks")
    return event


def _nile(payload: dict[str, Any]) -> _Nile:
    event = convert(payload, _Nile)
    before, after, gap = event.observed_before, event.observed_after, event.coverage_gap
    require(before.snapshot_id != after.snapshot_id, "both balances come from one snapshot")
    require(max(int(before.snapshot_id), int(after.snapshot_id)) < 2**63, "snapshot_id is out of range")
    first, second = (datetime.fromisoformat(observed.queried_at) for observed in (before, after))
    require(first <= second, "the snapshots are out of order")
    # A TRON block hash starts with the block's height.
    heights = (int(gap.before_block_hash[:16], 16) + 1, int(gap.through_block_hash[:16], 16))
    require((gap.from_block, gap.through_block) == heights, "coverage_gap does not match its block hashes")
    return event
