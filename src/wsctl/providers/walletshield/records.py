"""WalletShield's own resources."""

from typing import Any

from msgspec import Struct

from wsctl.addresses import plain
from wsctl.providers.events import storable, storable_number
from wsctl.providers.records import Watch, utc
from wsctl.times import zoned_time

Raw = dict[str, Any]


class NetworkState(Struct):
    network: str
    health: str
    """The provider's status, except that a network which is `idle` or `starting` for want of an active subscription
    shows as that. WalletShield calls it `degraded`, although nothing is wrong.
    """
    provider_status: str
    testnet: bool | None
    collection_mode: str | None
    lag_blocks: int | None
    lag_seconds: int | None
    error: str | None
    contract: str | None
    decimals: int | None
    faucet: str | None
    raw: Raw

    @property
    def lag(self) -> int | None:
        return self.lag_blocks


def network_state(raw: Raw) -> NetworkState:
    progress, faucet = raw.get("collection_progress") or {}, raw.get("faucet") or {}
    usdt: Raw = next((asset for asset in raw.get("assets") or [] if asset.get("asset") == "USDT"), {})
    mode, state = raw.get("collection_mode"), raw.get("collection_state")
    resting = raw["status"] != "unavailable" and mode == "on_demand" and state in ("idle", "starting")
    return NetworkState(
        network=raw["network"],
        health=str(state) if resting else raw["status"],
        provider_status=raw["status"],
        testnet=raw.get("is_testnet"),
        collection_mode=mode,
        lag_blocks=progress.get("lag_blocks"),
        lag_seconds=progress.get("processed_block_age_seconds"),
        error=progress.get("last_error_code"),
        contract=usdt.get("token_contract"),
        decimals=usdt.get("decimals"),
        faucet=faucet.get("test_usdt_url") or faucet.get("native_token_url"),
        raw=raw,
    )


class Subscription(Struct):
    id: str
    network: str
    address: str
    endpoint_id: str
    status: str
    start_block: int | None
    notify_detected: bool
    confirmations: int | None
    """The blocks that the confirmations policy waits for, or None under the finalized policy."""
    reference: str | None
    created_at: str | None
    raw: Raw

    @property
    def terms(self) -> str:
        return (
            f"reference {self.reference!r}, notify_detected {self.notify_detected}, confirmations {self.confirmations}"
        )

    @property
    def covering(self) -> bool:
        return self.status == "active" and self.start_block is not None

    def as_watch(self) -> Watch:
        """Only the answer to a DELETE is documented to say when it stopped, and at which block."""
        return Watch(
            id=self.id,
            network=self.network,
            address=plain(self.address),
            created_at=zoned_time(self.created_at),
            stopped=self.status == "stopped",
            stopped_at=zoned_time(self.raw.get("stopped_at")),
            reference=storable(self.reference),
            start_block=storable_number(self.start_block),
            stop_block=storable_number(self.raw.get("stop_block")),
        )


def subscription(raw: Raw) -> Subscription:
    return Subscription(
        id=raw["id"],
        network=raw["network"],
        address=raw["address"],
        endpoint_id=raw["webhook_endpoint_id"],
        status=raw["status"],
        start_block=raw.get("start_block"),
        notify_detected=raw.get("notify_detected", False),
        confirmations=(raw.get("confirmation_policy") or {}).get("additional_blocks"),
        reference=raw.get("client_reference"),
        created_at=utc(raw.get("created_at")),
        raw=raw,
    )


class Balance(Struct):
    network: str
    address: str
    asset: str | None
    status: str | None
    balance: str | None
    """None means unknown, not zero."""
    balance_raw: str | None
    as_of_block: int | None
    consistency: str | None
    queried_at: str | None
    raw: Raw

    @property
    def amount(self) -> str:
        return self.balance or "unknown"


def balance(raw: Raw) -> Balance:
    return Balance(
        network=raw["network"],
        address=raw["address"],
        asset=raw.get("asset"),
        status=raw.get("status"),
        balance=raw.get("balance"),
        balance_raw=raw.get("balance_raw"),
        as_of_block=raw.get("as_of_block"),
        consistency=raw.get("consistency"),
        queried_at=utc(raw.get("queried_at")),
        raw=raw,
    )


class Gap(Struct):
    id: str
    network: str
    from_block: int
    through_block: int
    reason: str | None
    created_at: str | None
    subscriptions: list[str]
    """The ids of the subscriptions whose blocks the gap overlaps."""
    raw: Raw


def gap(raw: Raw, subscriptions: list[Subscription]) -> Gap:
    first, last = int(raw["from_block"]), int(raw["through_block"])
    affected = [
        watch.id
        for watch in subscriptions
        if watch.network == raw["network"]
        and watch.start_block is not None
        and watch.start_block <= last
        and (watch.raw.get("stop_block") or last) >= first  # Without a stop block, assume an overlap.
    ]
    created_at = utc(raw.get("created_at"))
    return Gap(str(raw["id"]), raw["network"], first, last, raw.get("reason"), created_at, affected, raw)
