"""Checking subscriptions before any is sent."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from wsctl.grouping import grouped
from wsctl.providers.records import checked_reference
from wsctl.providers.walletshield.networks import NETWORKS, canonical_address
from wsctl.providers.walletshield.records import Raw, Subscription


class Terms(Struct, frozen=True):
    endpoint_id: str
    notify_detected: bool
    confirmations: int | None


class SubscriptionRequest(Struct, frozen=True):
    network: str
    address: str
    reference: str | None
    terms: Terms

    def body(self) -> Raw:
        blocks = self.terms.confirmations
        policy = {"mode": "confirmations", "additional_blocks": blocks} if blocks else {"mode": "finalized"}
        return {
            "network": self.network,
            "asset": "USDT",
            "address": self.address,
            "webhook_endpoint_id": self.terms.endpoint_id,
            "confirmation_policy": policy,
            "notify_detected": self.terms.notify_detected,
            **({"client_reference": self.reference} if self.reference else {}),
        }

    def is_met_by(self, watch: Subscription) -> bool:
        terms = Terms(watch.endpoint_id, watch.notify_detected, watch.confirmations)
        return self == SubscriptionRequest(watch.network, watch.address, watch.reference or None, terms)


def canonical(network: str, address: str) -> tuple[str, str]:
    """Raises ValueError with the reason."""
    network = network.strip().lower()
    if network not in NETWORKS:
        raise ValueError(f"{network!r} is not one of {', '.join(NETWORKS)}")
    try:
        return network, canonical_address(network, address.strip())
    except ValueError as problem:
        raise ValueError(f"{address!r:.80} is not an address on {network}: {problem}") from None


def wanted(network: str, address: str, reference: str | None, terms: Terms) -> SubscriptionRequest:
    return SubscriptionRequest(*canonical(network, address), checked_reference(reference), terms)


class LiveSubscriptions:
    def __init__(self, subscriptions: Iterable[Subscription]) -> None:
        live = (watch for watch in subscriptions if watch.status != "stopped")
        self._by_address = grouped(live, lambda watch: (watch.network, watch.address))

    def here(self, want: SubscriptionRequest) -> Subscription | None:
        return next((watch for watch in self._on(want) if watch.endpoint_id == want.terms.endpoint_id), None)

    def elsewhere(self, want: SubscriptionRequest) -> list[Subscription]:
        return [watch for watch in self._on(want) if watch.endpoint_id != want.terms.endpoint_id]

    def obstacles(self, lines: Mapping[SubscriptionRequest, int], allowed_networks: Collection[str]) -> dict[int, str]:
        """Why WalletShield would refuse a row, by line number."""
        problems = {}
        for want, line in lines.items():
            if want.network not in allowed_networks:
                problems[line] = f"this API key has no access to {want.network}"
            elif (old := self.here(want)) and not want.is_met_by(old):
                problems[line] = f"{old.id} watches it on other terms: {old.terms}. It cannot be changed, only stopped"
        return problems

    def _on(self, want: SubscriptionRequest) -> list[Subscription]:
        return self._by_address.get((want.network, want.address), [])
