from collections.abc import Callable, Mapping
from dataclasses import replace
from hashlib import sha256

from wsctl.addresses import tron_address
from wsctl.errors import UsageError
from wsctl.providers.amounts import from_raw, to_raw
from wsctl.providers.fixtures import Fixtures, Payload, Scenario, Sketch, Terms
from wsctl.providers.walletshield.networks import NETWORKS, canonical_address
from wsctl.providers.walletshield.reconciliation import NULL_FIELDS, identity, recovery_reason

DEFAULT_NETWORK = "ethereum-sepolia"


def token(network: str) -> tuple[str, int]:
    """The USDT contract and its decimals."""
    return NETWORKS[network].contract, NETWORKS[network].decimals


def _network(sketch: Sketch) -> str:
    network = (sketch.network or DEFAULT_NETWORK).lower()
    if network not in NETWORKS:
        raise UsageError(f"There is no network {network!r}.", f"Choose one of: {', '.join(NETWORKS)}.")
    return network


def _on_tron(sketch: Sketch) -> bool:
    return NETWORKS[_network(sketch)].chain == "TRON"


def _address(sketch: Sketch) -> str:
    return tron_address(sketch.rng.randbytes(20)) if _on_tron(sketch) else sketch.evm_address()


def _canonical(network: str, address: str) -> str:
    try:
        return canonical_address(network, address)
    except ValueError as problem:
        raise UsageError(f"{address!r} is not an address on {network}: {problem}.") from None


def _hash(sketch: Sketch, digits: str) -> str:
    return digits if _on_tron(sketch) else f"0x{digits}"


def _ids(sketch: Sketch, event_type: str) -> Payload:
    return {
        "event_type": event_type,
        "event_id": f"evt_{sketch.hex(24)}",
        "delivery_id": f"dlv_{sketch.hex(24)}",
    }


def _base(sketch: Sketch, event_type: str) -> Payload:
    network = _network(sketch)
    contract, decimals = token(network)
    return {
        "schema_version": "1.0",
        **_ids(sketch, event_type),
        "subscription_id": sketch.subscription_id,
        "network": network,
        "chain": NETWORKS[network].chain,
        "is_testnet": NETWORKS[network].testnet,
        "simulated": False,
        "asset": "USDT",
        "token_contract": contract,
        "address": _canonical(network, sketch.address) if sketch.address else _address(sketch),
        "decimals": decimals,
        "occurred_at": sketch.time,
        "confirmation_policy": {"mode": "finalized"},
        "client_reference": sketch.reference,
        **dict.fromkeys(NULL_FIELDS),
    }


def _amount(sketch: Sketch, decimals: int) -> Payload:
    raw = to_raw(sketch.amount, decimals)
    return {"amount_raw": str(raw), "amount": from_raw(raw, decimals)}


def _stages(sketch: Sketch, direction: str) -> list[Payload]:
    event = _base(sketch, "wallet.activity.detected")
    ours, theirs = ("to", "from") if direction == "in" else ("from", "to")
    # The place on the chain follows from the hash, so that two logs of one transaction agree on it.
    tx_hash = sketch.tx_hash or sketch.hex(64)
    block_hash = sha256(f"{tx_hash} {sketch.blocks_later}".encode()).hexdigest()
    earlier_logs = 0 if _on_tron(sketch) else int(block_hash[:2], 16)
    event |= {
        "activity_id": f"act_{sketch.hex(24)}",
        "tx_hash": _hash(sketch, tx_hash),
        "block_hash": _hash(sketch, block_hash),
        "block_number": 12345678 + sketch.blocks_later,
        "block_time": sketch.time,
        "transaction_index": earlier_logs // 2,
        "event_index": earlier_logs + sketch.log,
        "event_index_scope": "transaction" if _on_tron(sketch) else "block",
        ours: event["address"],
        theirs: sketch.counterparty or _address(sketch),
        "direction": direction,
        "event_kind": "transfer",
        "confirmation_status": "detected",
        **_amount(sketch, event["decimals"]),
    }
    return [event, event | _ids(sketch, "wallet.activity.confirmed") | {"confirmation_status": "finalized"}]


def _reversal(sketch: Sketch, stage: Payload) -> Payload:
    links = {"reverts_event_id": stage["event_id"], "reverts_activity_id": stage["activity_id"]}
    return stage | _ids(sketch, "wallet.activity.reverted") | {"confirmation_status": "reverted"} | links


def _reconciled(sketch: Sketch) -> Payload:
    event = _base(sketch, "wallet.balance.reconciled")
    network = NETWORKS[event["network"]]
    if not network.on_demand:
        raise UsageError(f"{event['network']} is collected continuously, and never reconciled.")
    delta = _amount(sketch, event["decimals"])
    before: Payload = {"balance_raw": "0", "balance": "0"}
    after: Payload = {"balance_raw": delta["amount_raw"], "balance": delta["amount"]}
    gap: Payload = {"from_block": 101, "through_block": 200, "transfer_details_available": False}
    for observation, height, edge in ((before, 100, "before"), (after, 200, "through")):
        if _on_tron(sketch):
            observation |= {"block_number": None, "block_hash": None, "consistency": "latest"}
            observation |= {"snapshot_id": str(height), "queried_at": sketch.time}
            gap[f"{edge}_block_hash"] = f"{height:016x}{sketch.hex(48)}"
            event["balance_comparison_scope"] = "observed_snapshots"
        else:
            observation |= {
                "block_number": height,
                "block_hash": _hash(sketch, sketch.hex(64)),
                "consistency": "block_pinned",
            }
    event |= {
        "chain_id": network.chain_id,
        "recovery_run_id": f"recovery_{sketch.hex(12)}",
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
    terms = Terms(
        key="activity_id",
        final="confirmation_status is finalized",
        incoming="direction is in",
        reversal="wallet.activity.reverted, which comes once for each stage",
    )

    def deposit(self, sketch: Sketch) -> list[Payload]:
        return _stages(sketch, "in")

    def reorg(self, sketch: Sketch) -> list[Payload]:
        stages = self.deposit(sketch)
        return [*stages, *(_reversal(sketch, stage) for stage in stages)]

    def withdrawal(self, sketch: Sketch) -> list[Payload]:
        return _stages(sketch, "out")

    def failed_withdrawal(self, sketch: Sketch) -> list[Payload]:
        """WalletShield sees only successful transactions, so one fails by leaving the chain."""
        detected = self.withdrawal(sketch)[0]
        return [detected, _reversal(sketch, detected)]

    def test(self, sketch: Sketch) -> Payload:
        event = _base(sketch, "webhook.test")
        if not event["is_testnet"]:
            raise UsageError("WalletShield's test events exist only on testnets.")
        event |= dict.fromkeys(("subscription_id", "token_contract", "address"))
        event |= {
            "simulated": True,
            "direction": "in",
            "event_kind": "test",
            "confirmation_status": "simulated",
        }
        return event | _amount(sketch, event["decimals"])

    def unknown_type(self, sketch: Sketch) -> Payload:
        return _base(sketch, "wsctl.unknown_type")

    def new_address(self, sketch: Sketch) -> str:
        return _address(sketch)

    def real_money(self, sketch: Sketch) -> Sketch:
        default = "tron-mainnet" if (sketch.address or "").startswith("T") else "bsc-mainnet"
        return replace(sketch, network=sketch.network or default)

    def token_decimals(self, sketch: Sketch) -> int:
        return NETWORKS[_network(sketch)].decimals

    def testnet_beside(self, sketch: Sketch) -> str | None:
        own = NETWORKS[_network(sketch)]
        testnets = (name for name, network in NETWORKS.items() if network.chain == own.chain and network.testnet)
        return None if own.testnet else next(testnets)

    def scenarios(self) -> dict[str, Scenario]:
        return super().scenarios() | {"wrong-token": self._wrong_token, "sweep": self._sweep}

    def _wrong_token(self, sketch: Sketch) -> list[Payload]:
        """Anyone can deploy a token that is named USDT."""
        impostor = {"token_contract": _address(sketch)}
        return [event | impostor for event in self.deposit(sketch)]

    def _sweep(self, sketch: Sketch) -> list[Payload]:
        """One log between two watched wallets. It goes out of the one, and comes in at the other."""
        events = []
        for outgoing in self.withdrawal(sketch):
            incoming = outgoing | {"direction": "in", "address": outgoing["to"], "client_reference": None}
            incoming |= {
                "subscription_id": f"{sketch.subscription_id}_treasury",
                "delivery_id": f"dlv_{sketch.hex(24)}",
            }
            events += [outgoing, incoming]
        return events

    def by_type(self) -> Mapping[str, Callable[[Sketch], Payload]]:
        return {
            "wallet.activity.detected": lambda sketch: self.deposit(sketch)[0],
            "wallet.activity.confirmed": lambda sketch: self.deposit(sketch)[1],
            "wallet.activity.reverted": lambda sketch: self.reorg(sketch)[-1],
            "wallet.balance.reconciled": _reconciled,
            "webhook.test": self.test,
        }


FIXTURES = WalletShieldFixtures()
