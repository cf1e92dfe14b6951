"""WalletShield's address subscriptions. On an on-demand network, the first one starts the scanning of blocks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from random import Random
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec import field as default

from wsctl import clock
from wsctl.providers.fixtures import EventSpec, Payload
from wsctl.providers.walletshield.fixtures import token
from wsctl.sandbox.dispatcher import Dispatcher, Endpoint
from wsctl.sandbox.walletshield.access import check_asset, check_network, networks_of, wallet
from wsctl.sandbox.walletshield.chains import MAX_ADDITIONAL_BLOCKS, CollectedChain
from wsctl.sandbox.walletshield.endpoints import Endpoints, over_quota
from wsctl.sandbox.walletshield.paging import PageQuery, Pager
from wsctl.sandbox.web import ApiError, ApiRequest, Input, JsonResponse, found, invalid
from wsctl.times import rfc3339

WAKING_SECONDS = 0.5


class NewSubscription(Input):
    network: str
    asset: str
    address: str
    webhook_endpoint_id: str
    confirmation_policy: dict[str, Any] = default(default_factory=lambda: {"mode": "finalized"})
    notify_detected: bool = False
    client_reference: Annotated[str, Meta(max_length=128)] | None = None


class _Page(PageQuery, kw_only=True):
    subscription_id: str | None = None
    network: str | None = None
    status: Literal["active", "initializing", "stopped"] | None = None
    address: str | None = None
    client_reference: str | None = None


@dataclass(eq=False)
class Subscription:
    id: str
    terms: NewSubscription
    chain: CollectedChain
    endpoint: Endpoint
    ready_at: float
    created_at: float = field(default_factory=clock.now)
    activated_at: float | None = None
    anchor: int | None = None
    stopped: Payload | None = None

    @property
    def status(self) -> str:
        return "stopped" if self.stopped else "active" if self.anchor else "initializing"

    def view(self) -> Payload:
        return {
            "id": self.id,
            **{name: getattr(self.terms, name) for name in NewSubscription.__struct_fields__},
            "token_contract": token(self.chain.name)[0],
            "status": self.status,
            "start_block": self.anchor and self.anchor + 1,
            "anchor_block": self.anchor,
            "anchor_block_hash": self.anchor and self.chain.block_hash(self.anchor),
            "activated_at": rfc3339(self.activated_at),
            "created_at": rfc3339(self.created_at),
        }


class Subscriptions:
    def __init__(
        self,
        chains: Mapping[str, CollectedChain],
        endpoints: Endpoints,
        dispatcher: Dispatcher,
        pager: Pager,
        rng: Random,
        quota: int,
    ) -> None:
        self._chains, self._endpoints, self._dispatcher = chains, endpoints, dispatcher
        self._pager, self._rng, self._quota = pager, rng, quota
        self.all: list[Subscription] = []
        self.live: dict[str, Subscription] = {}
        self._by_wallet: dict[tuple[str, str], list[Subscription]] = {}
        self._initializing: list[Subscription] = []

    def watching(self, network: str, address: str) -> list[Subscription]:
        return [s for s in self._by_wallet.get((network, address), ()) if not s.stopped]

    def activate(self, until: float) -> None:
        """Give a start block to those that are ready by this sandbox moment."""
        for subscription in self._initializing:
            if subscription.ready_at <= until and not subscription.stopped:
                subscription.anchor, subscription.activated_at = subscription.chain.head, clock.now()
        self._initializing = [s for s in self._initializing if s.status == "initializing"]

    def collection_state(self, chain: CollectedChain) -> str:
        if not chain.on_demand or any(s.chain is chain and s.anchor for s in reversed(self.live.values())):
            return "running"
        return "starting" if any(s.chain is chain for s in self.live.values()) else "idle"

    def networks(self, call: ApiRequest) -> JsonResponse:
        call.query(Input)
        chains = [self._chains[name] for name in networks_of(call)]
        return JsonResponse(200, {"data": [chain.view(self.collection_state(chain)) for chain in chains]})

    def create(self, call: ApiRequest) -> JsonResponse:
        terms = call.json(NewSubscription)
        check_network(call, terms.network)
        check_asset(terms.asset)
        terms.address = wallet(terms.network, terms.address)
        _check_policy(terms)
        chain, endpoint = self._chains[terms.network], self._endpoints.get(terms.webhook_endpoint_id)
        for other in self.watching(terms.network, terms.address):
            if other.endpoint is endpoint:
                if other.terms != terms:
                    message = "This endpoint watches that address on other terms."
                    raise ApiError(409, "subscription_conflict", message, subscription_id=other.id)
                return JsonResponse(200, {"data": other.view()})
        if 0 < self._quota <= len(self.live):
            raise over_quota(self._quota, "subscriptions, which the sandbox's --max-subscriptions changes")
        if chain.down:
            raise ApiError(503, "network_unavailable", f"{chain.name} is unavailable.", network=chain.name)
        # If the network is already being scanned, the subscription gets its start block at once.
        now = self._dispatcher.clock.now()
        ready_at = now if self.collection_state(chain) == "running" else now + WAKING_SECONDS
        subscription = Subscription(f"sub_{EventSpec(self._rng).hex(16)}", terms, chain, endpoint, ready_at)
        self.all.append(subscription)
        self.live[subscription.id] = subscription
        self._by_wallet.setdefault((terms.network, terms.address), []).append(subscription)
        self._initializing.append(subscription)
        self.activate(now)
        return JsonResponse(201, {"data": subscription.view()})

    def page(self, call: ApiRequest) -> JsonResponse:
        query, visible = call.query(_Page), networks_of(call)
        check_network(call, query.network)
        if query.address is not None:
            if query.network is None:
                raise invalid("The address filter needs a network.")
            query.address = wallet(query.network, query.address)

        def wanted(subscription: Subscription) -> bool:
            terms = subscription.terms
            return (
                terms.network in visible
                and query.subscription_id in (None, subscription.id)
                and query.network in (None, terms.network)
                and query.status in (None, subscription.status)
                and query.address in (None, terms.address)
                and query.client_reference in (None, terms.client_reference)
            )

        return self._pager.page(query, self.all, wanted, Subscription.view)

    def stop(self, call: ApiRequest, subscription_id: str) -> JsonResponse:
        subscription = found(next((s for s in self.all if s.id == subscription_id), None), "subscription")
        check_network(call, subscription.chain.name)
        if subscription.stopped is None:
            deliveries = [d for d in self._dispatcher.deliveries if d.subject == subscription_id]
            subscription.stopped = {
                "id": subscription_id,
                "status": "stopped",
                "stopped_at": rfc3339(clock.now()),
                "stop_block": subscription.anchor and subscription.chain.collected,
                "cancelled_deliveries": sum(d.state == "waiting" for d in deliveries),
                "in_flight_deliveries": sum(d.state == "sending" for d in deliveries),
            }
            del self.live[subscription_id]
            for delivery in deliveries:
                self._dispatcher.cancel(delivery)
        return JsonResponse(200, {"data": subscription.stopped})


def _check_policy(terms: NewSubscription) -> None:
    policy = terms.confirmation_policy
    if policy == {"mode": "finalized"}:
        return
    blocks = policy.get("additional_blocks")
    in_range = type(blocks) is int and 1 <= blocks <= MAX_ADDITIONAL_BLOCKS
    if not in_range or policy != {"mode": "confirmations", "additional_blocks": blocks}:
        problem = f"A policy is finalized, or confirmations with 1 to {MAX_ADDITIONAL_BLOCKS} more blocks."
    elif terms.notify_detected:
        problem = "notify_detected needs the finalized policy."
    else:
        return
    raise ApiError(422, "unsupported_confirmation_policy", problem)
