"""The balances of watched wallets, and their reconciliation after a gap."""

from typing import NamedTuple

from wsctl import clock
from wsctl.providers.amounts import from_raw
from wsctl.providers.fixtures import Payload
from wsctl.providers.walletshield.fixtures import token
from wsctl.providers.walletshield.reconciliation import identity
from wsctl.sandbox.blockchain import TransferLog
from wsctl.sandbox.walletshield.access import check_asset, check_network, wallet
from wsctl.sandbox.walletshield.chains import CollectedChain, Gaps
from wsctl.sandbox.walletshield.subscriptions import Subscriptions
from wsctl.sandbox.web import ApiRequest, Input, JsonResponse, found
from wsctl.times import rfc3339


class _Query(Input):
    network: str
    asset: str
    address: str


class _Balance(NamedTuple):
    raw: int
    block: int
    queried_at: float


class Wallets:
    def __init__(self, subscriptions: Subscriptions, gaps: Gaps) -> None:
        self._subscriptions, self._gaps = subscriptions, gaps
        self._balances: dict[tuple[CollectedChain, str], _Balance] = {}

    def move(self, chain: CollectedChain, address: str, change: int, height: int) -> int:
        """Returns the new balance."""
        before = self._balances.get((chain, address))
        raw = max(0, (before.raw if before else 0) + change)
        self._balances[chain, address] = _Balance(raw, height, clock.now())
        return raw

    def snapshot(self, call: ApiRequest) -> JsonResponse:
        query = call.query(_Query)
        check_network(call, query.network)
        check_asset(query.asset)
        address = wallet(query.network, query.address)
        watchers = (s for s in self._subscriptions.all if s.terms.address == address)
        chain = found(next((s.chain for s in watchers if s.chain.name == query.network), None), "subscription")
        contract, decimals = token(chain.name)
        balance = self._balances.get((chain, address))
        pinned = balance if chain.facts.chain != "TRON" else None  # TRON nodes tell only the latest balance
        data = {
            "network": chain.name,
            "asset": query.asset,
            "address": address,
            "token_contract": contract,
            "balance_raw": balance and str(balance.raw),
            "decimals": decimals,
            "balance": balance and from_raw(balance.raw, decimals),
            "as_of_block": pinned and pinned.block,
            "as_of_block_hash": pinned and chain.block_hash(pinned.block),
            "queried_at": balance and rfc3339(balance.queried_at),
            "status": "pending" if not balance else "stale" if chain.stalled_at else "available",
            "consistency": "block_pinned" if pinned else "latest" if balance else "unknown",
        }
        return JsonResponse(200, {"data": data})

    def reconcile(self, chain: CollectedChain, event: Payload) -> None:
        """Hide the event's payment in a gap, and make the event describe that gap."""
        span, delta = self._gaps.skip(chain), int(event["delta_raw"])
        first, last = span["from_block"], span["through_block"]
        after = self.move(chain, event["address"], delta, last)
        tx_hash = event["event_id"][-64:] if chain.is_tron else f"0x{event['event_id'][-64:]}"
        chain.include(
            (first + last) // 2, TransferLog(tx_hash, chain.facts.contract, chain.stranger, event["address"], delta)
        )
        chain.finalize(last)
        gap = event["coverage_gap"]
        gap |= {"from_block": first, "through_block": last}
        edges = (("before", "before", first - 1, after - delta), ("after", "through", last, after))
        for side, edge, height, raw in edges:
            observed = event[f"observed_{side}"]
            observed |= {"balance_raw": str(raw), "balance": from_raw(raw, event["decimals"])}
            if "snapshot_id" in observed:
                observed["snapshot_id"], gap[f"{edge}_block_hash"] = str(height), chain.block_hash(height)
            else:
                observed |= {"block_number": height, "block_hash": chain.block_hash(height)}
        digest = identity(event)
        event |= {"event_id": f"evt_{digest}", "reconciliation_id": f"rec_{digest}"}
