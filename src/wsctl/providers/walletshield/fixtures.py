from collections.abc import Callable, Mapping
from dataclasses import replace
from hashlib import sha256

from wsctl.addresses import tron_address
from wsctl.errors import UsageError
from wsctl.providers.amounts import from_raw, to_raw
from wsctl.providers.fixtures import EventSpec, Fixtures, Payload, Scenario, Vocabulary
from wsctl.providers.walletshield.networks import NETWORKS, canonical_address
from wsctl.providers.walletshield.reconciliation import NULL_FIELDS, identity, recovery_reason

DEFAULT_NETWORK = "ethereum-sepolia"


def token(network: str) -> tuple[str, int]:
    """The USDT contract and its decimals."""
    return NETWORKS[network].contract, NETWORKS[network].decimals


def _network(spec: EventSpec) -> str:
    network = (spec.network or DEFAULT_NETWORK).lower()
    if network not in NETWORKS:
        raise UsageError(f"There is no network {network!r}.", f"Choose one of: {', '.join(NETWORKS)}.")
    return network


def _on_tron(spec: EventSpec) -> bool:
    return NETWORKS[_network(spec)].chain == "TRON"


def _address(spec: EventSpec) -> str:
    return tron_address(spec.rng.randbytes(20)) if _on_tron(spec) else spec.evm_address()


def _canonical(network: str, address: str) -> str:
    try:
        return canonical_address(network, address)
    except ValueError as problem:
        raise UsageError(f"{address!r} is not an address on {network}: {problem}.") from None


def _hash(spec: EventSpec, digits: str) -> str:
    return digits if _on_tron(spec) else f"0x{digits}"


def _ids(spec: EventSpec, event_type: str) -> Payload:
    return {
        "event_type": event_type,
        "event_id": f"evt_{spec.hex(24)}",
        "delivery_id": f"dlv_{spec.hex(24)}",
    }


def _base(spec: EventSpec, event_type: str) -> Payload:
    network = _network(spec)
    contract, decimals = token(network)
    return {
        "schema_version": "1.0",
        **_ids(spec, event_type),
        "subscription_id": spec.subscription_id,
        "network": network,
        "chain": NETWORKS[network].chain,
        "is_testnet": NETWORKS[network].testnet,
        "simulated": False,
        "asset": "USDT",
        "token_contract": contract,
        "address": _canonical(network, spec.address) if spec.address else _address(spec),
        "decimals": decimals,
        "occurred_at": spec.time,
        "confirmation_policy": {"mode": "finalized"},
        "client_reference": spec.reference,
        **dict.fromkeys(NULL_FIELDS),
    }


def _amount(spec: EventSpec, decimals: int) -> Payload:
    raw = to_raw(spec.amount, decimals)
    return {"amount_raw": str(raw), "amount": from_raw(raw, decimals)}


def _stages(spec: EventSpec, direction: str) -> list[Payload]:
    event = _base(spec, "wallet.activity.detected")
    ours, theirs = ("to", "from") if direction == "in" else ("from", "to")
    # The place on the chain follows from the hash, so that two logs of one transaction agree on it.
    tx_hash = spec.tx_hash or spec.hex(64)
    block_hash = sha256(f"{tx_hash} {spec.blocks_later}".encode()).hexdigest()
    earlier_logs = 0 if _on_tron(spec) else int(block_hash[:2], 16)
    event |= {
        "activity_id": f"act_{spec.hex(24)}",
        "tx_hash": _hash(spec, tx_hash),
        "block_hash": _hash(spec, block_hash),
        "block_number": 12345678 + spec.blocks_later,
        "block_time": spec.time,
        "transaction_index": earlier_logs // 2,
        "event_index": earlier_logs + spec.log,
        "event_index_scope": "transaction" if _on_tron(spec) else "block",
        ours: event["address"],
        theirs: spec.counterparty or _address(spec),
        "direction": direction,
        "event_kind": "transfer",
        "confirmation_status": "detected",
        **_amount(spec, event["decimals"]),
    }
    return [event, event | _ids(spec, "wallet.activity.confirmed") | {"confirmation_status": "finalized"}]


def _reversal(spec: EventSpec, stage: Payload) -> Payload:
    links = {"reverts_event_id": stage["event_id"], "reverts_activity_id": stage["activity_id"]}
    return stage | _ids(spec, "wallet.activity.reverted") | {"confirmation_status": "reverted"} | links


def _dropped(spec: EventSpec, direction: str) -> list[Payload]:
    """A transfer that leaves the chain before it is final."""
    detected = _stages(spec, direction)[0]
    return [detected, _reversal(spec, detected)]


def _reconciled(spec: EventSpec) -> Payload:
    event = _base(spec, "wallet.balance.reconciled")
    network = NETWORKS[event["network"]]
    if not network.on_demand:
        raise UsageError(f"{event['network']} is collected continuously, and never reconciled.")
    delta = _amount(spec, event["decimals"])
    before: Payload = {"balance_raw": "0", "balance": "0"}
    after: Payload = {"balance_raw": delta["amount_raw"], "balance": delta["amount"]}
    gap: Payload = {"from_block": 101, "through_block": 200, "transfer_details_available": False}
    for observation, height, edge in ((before, 100, "before"), (after, 200, "through")):
        if _on_tron(spec):
            observation |= {"block_number": None, "block_hash": None, "consistency": "latest"}
            observation |= {"snapshot_id": str(height), "queried_at": spec.time}
            gap[f"{edge}_block_hash"] = f"{height:016x}{spec.hex(48)}"
            event["balance_comparison_scope"] = "observed_snapshots"
        else:
            observation |= {
                "block_number": height,
                "block_hash": _hash(spec, spec.hex(64)),
                "consistency": "block_pinned",
            }
    event |= {
        "chain_id": network.chain_id,
        "recovery_run_id": f"recovery_{spec.hex(12)}",
        "event_kind": "balance_reconciliation",
        "confirmation_status": "reconciled",
        "change_direction": "net_increase",
        "delta_raw": delta["amount_raw"],
        "delta": delta["amount"],
        "observed_before": before,
        "observed_after": after,
        "boundary_finality": "finalized",
        "coverage_gap": gap,
        "payment_eligible": False,
        "reason": recovery_reason(network.chain),
    }
    return event | {"event_id": f"evt_{identity(event)}", "reconciliation_id": f"rec_{identity(event)}"}


class WalletShieldFixtures(Fixtures):
    vocabulary = Vocabulary(
        key="activity_id",
        final="confirmation_status is finalized",
        incoming="direction is in",
        reversal="Take a credit back on wallet.activity.reverted, and only once: that event comes for each stage.",
    )
    key_orders = (
        "schema_version event_type event_id delivery_id subscription_id network chain is_testnet simulated asset "
        "token_contract address tx_hash block_number block_hash block_time occurred_at transaction_index "
        "event_index event_index_scope from to direction event_kind amount_raw decimals amount confirmation_policy "
        "confirmation_status balance_snapshot reverts_event_id client_reference activity_id reverts_activity_id",
        "schema_version event_type event_id reconciliation_id recovery_run_id delivery_id subscription_id network "
        "chain chain_id is_testnet simulated asset token_contract address decimals client_reference occurred_at "
        "confirmation_policy event_kind confirmation_status change_direction delta_raw delta observed_before "
        "observed_after boundary_finality coverage_gap payment_eligible reason activity_id amount amount_raw "
        "balance_snapshot block_hash block_number block_time direction event_index event_index_scope from "
        "reverts_activity_id reverts_event_id to transaction_index tx_hash balance_comparison_scope",
        "block_number block_hash balance_raw balance consistency snapshot_id queried_at",
        "from_block through_block transfer_details_available before_block_hash through_block_hash",
    )

    def deposit(self, spec: EventSpec) -> list[Payload]:
        return _stages(spec, "in")

    def reorg(self, spec: EventSpec) -> list[Payload]:
        stages = self.deposit(spec)
        return [*stages, *(_reversal(spec, stage) for stage in stages)]

    def withdrawal(self, spec: EventSpec) -> list[Payload]:
        return _stages(spec, "out")

    def failed_withdrawal(self, spec: EventSpec) -> list[Payload]:
        """WalletShield sees only successful transactions, so one fails by leaving the chain."""
        return _dropped(spec, "out")

    def test(self, spec: EventSpec) -> Payload:
        event = _base(spec, "webhook.test")
        if not event["is_testnet"]:
            raise UsageError("WalletShield's test events exist only on testnets.")
        event |= dict.fromkeys(("subscription_id", "token_contract", "address"))
        event |= {
            "simulated": True,
            "direction": "in",
            "event_kind": "test",
            "confirmation_status": "simulated",
        }
        return event | _amount(spec, event["decimals"])

    def unknown_type(self, spec: EventSpec) -> Payload:
        return _base(spec, "wsctl.unknown_type")

    def new_address(self, spec: EventSpec) -> str:
        return _address(spec)

    def real_money(self, spec: EventSpec) -> EventSpec:
        default = "tron-mainnet" if (spec.address or "").startswith("T") else "bsc-mainnet"
        return replace(spec, network=spec.network or default)

    def token_decimals(self, spec: EventSpec) -> int:
        return NETWORKS[_network(spec)].decimals

    def testnet_beside(self, spec: EventSpec) -> str | None:
        own = NETWORKS[_network(spec)]
        testnets = (name for name, network in NETWORKS.items() if network.chain == own.chain and network.testnet)
        return None if own.testnet else next(testnets)

    def scenarios(self) -> dict[str, Scenario]:
        return super().scenarios() | {
            "dropped": lambda spec: _dropped(spec, "in"),
            "two-subscriptions": self._two_subscriptions,
            "wrong-token": self._wrong_token,
            "sweep": self._sweep,
        }

    def occurs(self, name: str, spec: EventSpec) -> bool:
        if name == "wallet.balance.reconciled":
            return NETWORKS[_network(spec)].on_demand
        return super().occurs(name, spec)

    def _two_subscriptions(self, spec: EventSpec) -> list[Payload]:
        stages, second = self.deposit(spec), {"subscription_id": f"{spec.subscription_id}_second"}
        return [*stages, *(stage | second | {"delivery_id": f"dlv_{spec.hex(24)}"} for stage in stages)]

    def _wrong_token(self, spec: EventSpec) -> list[Payload]:
        """Anyone can deploy a token that is named USDT."""
        impostor = {"token_contract": _address(spec)}
        return [event | impostor for event in self.deposit(spec)]

    def _sweep(self, spec: EventSpec) -> list[Payload]:
        """One transfer between two watched wallets, reported as outgoing for one and as incoming for the other."""
        events = []
        for outgoing in self.withdrawal(spec):
            incoming = outgoing | {"direction": "in", "address": outgoing["to"], "client_reference": None}
            incoming |= {
                "subscription_id": f"{spec.subscription_id}_treasury",
                "delivery_id": f"dlv_{spec.hex(24)}",
            }
            events += [outgoing, incoming]
        return events

    def by_type(self) -> Mapping[str, Callable[[EventSpec], Payload]]:
        return {
            "wallet.activity.detected": lambda spec: self.deposit(spec)[0],
            "wallet.activity.confirmed": lambda spec: self.deposit(spec)[1],
            "wallet.activity.reverted": lambda spec: self.reorg(spec)[-1],
            "wallet.balance.reconciled": _reconciled,
            "webhook.test": self.test,
        }


FIXTURES = WalletShieldFixtures()
