"""WalletShield's routes, and who hears of each event."""

import math

from wsctl.providers.fixtures import Payload, Sketch
from wsctl.providers.walletshield import PROVIDER
from wsctl.providers.walletshield.fixtures import DEFAULT_NETWORK, token
from wsctl.providers.walletshield.networks import NETWORKS
from wsctl.sandbox.clock import Clock
from wsctl.sandbox.courier import Delivery
from wsctl.sandbox.orders import Emit, Fault
from wsctl.sandbox.settings import Settings
from wsctl.sandbox.standin import StandIn
from wsctl.sandbox.walletshield import access
from wsctl.sandbox.walletshield.chains import Chain, Gaps
from wsctl.sandbox.walletshield.deliveries import WalletShieldCourier
from wsctl.sandbox.walletshield.endpoints import Endpoints, delivery_of
from wsctl.sandbox.walletshield.feed import Feed
from wsctl.sandbox.walletshield.idempotency import Idempotency
from wsctl.sandbox.walletshield.paging import Pager
from wsctl.sandbox.walletshield.subscriptions import Subscription, Subscriptions
from wsctl.sandbox.walletshield.wallets import Wallets
from wsctl.sandbox.web import Call, Refused, Reply, Routes, invalid

_SUBSCRIBE = "Create one with `wsctl walletshield subscriptions create`."


class WalletShield(StandIn):
    provider = PROVIDER
    units = ("amount", "amount_raw")
    own_faults = ("expired-cursor", "gap", "stalled", "incomplete-coverage", "network-down")

    def __init__(self, settings: Settings, clock: Clock) -> None:
        super().__init__(settings, clock)
        run = Sketch(self.rng).hex(8)
        pager = Pager(run)
        self.courier = courier = WalletShieldCourier(clock, settings.allow_remote_delivery, pager, run)
        self.chains = {name: Chain(name) for name in NETWORKS}
        self._endpoints = endpoints = Endpoints(courier, pager, self.rng)
        self._subscriptions = subscriptions = Subscriptions(self.chains, endpoints, courier, pager, self.rng)
        self._gaps = Gaps(pager)
        self._feed = Feed(clock, pager)
        self._wallets = Wallets(subscriptions, self._gaps)
        self._idempotency = Idempotency(clock)
        self._routes: Routes[Reply] = Routes(
            {
                "GET /v1/networks": subscriptions.networks,
                "GET /v1/webhook-endpoints": endpoints.page,
                "POST /v1/webhook-endpoints": endpoints.create,
                "PATCH /v1/webhook-endpoints/{id}": endpoints.change,
                "POST /v1/webhook-endpoints/{id}/rotate-secret": endpoints.rotate,
                "POST /v1/webhook-endpoints/{id}/test": endpoints.test,
                "GET /v1/subscriptions": subscriptions.page,
                "POST /v1/subscriptions": subscriptions.create,
                "DELETE /v1/subscriptions/{id}": subscriptions.stop,
                "GET /v1/events": self._feed.page,
                "GET /v1/balance-snapshots": self._wallets.snapshot,
                "GET /v1/deliveries": courier.page,
                "POST /v1/deliveries/{id}/retry": courier.retry,
                "GET /v1/collection-gaps": self._gaps.page,
            }
        )

    def blocked_at_edge(self, call: Call) -> bool:
        return call.headers.get("user-agent", "").startswith("Python-urllib")

    def authenticate(self, call: Call) -> None:
        access.authenticate(call)

    def answer(self, call: Call, request_id: str) -> Reply:
        self._subscriptions.activate(self.clock.now())
        keyed = call.method in ("POST", "PATCH")
        reply = self._idempotency.once(call, self._routes) if keyed else self._routes(call)
        return Reply(reply.status, reply.body | {"request_id": request_id})

    def word(self, refused: Refused, request_id: str) -> Reply:
        error = {"code": refused.code, "message": refused.message, "details": refused.details}
        return Reply(refused.status, {"error": error, "request_id": request_id})

    def fault(self, order: Fault) -> None:
        if order.kind == "expired-cursor":
            self._feed.drop_all()
        elif order.kind in self.own_faults:
            for chain in self._troubled(order):
                if order.kind == "gap":
                    self._gaps.skip(chain)
                elif order.kind == "stalled":
                    chain.stall()
                elif order.kind == "incomplete-coverage":
                    chain.unprocessed_block = chain.mine()
                else:
                    chain.down = True
        else:
            super().fault(order)
            for chain in self.chains.values() if order.kind == "clear" else ():
                chain.heal()

    def sketch(self, order: Emit) -> tuple[Sketch, int]:
        network = order.network and access.known_network(order.network.lower())
        if order.scenario in ("test", "webhook.test"):
            return Sketch(self.rng, network=network), token(network or DEFAULT_NETWORK)[1]
        for subscription in self._active():
            terms = subscription.terms
            if (
                network in (None, terms.network)
                and (order.address is None or terms.address in (order.address, order.address.lower()))
                and order.reference in (None, terms.client_reference)
            ):
                return Sketch(self.rng, network=terms.network, address=terms.address), token(terms.network)[1]
        raise invalid(f"No active subscription matches, so WalletShield would see nothing. {_SUBSCRIBE}")

    def mine(self, events: list[Payload], is_forged: bool) -> None:
        self._wallets.mine(self.chains[events[0]["network"]], events, is_forged)

    def publish(self, events: list[Payload], sketch: Sketch, is_forged: bool) -> list[list[Delivery]]:
        first = events[0]
        if first["event_type"] == "webhook.test":
            return [[delivery_of(first, endpoint)] for endpoint in self._endpoints.all]
        chain = self.chains[first["network"]]
        last = events[-1]
        if last.get("confirmation_status") == "finalized" and last["direction"] == "in" and not is_forged:
            self.ledger.credit(chain.name, last["asset"], int(last["amount_raw"]), last["decimals"])
        return [
            self._tell(subscription, events, is_forged)
            for subscription in self._subscriptions.live
            if subscription.anchor and subscription.chain is chain and subscription.terms.address == sketch.address
        ]

    def _tell(self, subscription: Subscription, events: list[Payload], is_forged: bool) -> list[Delivery]:
        """Publish a story on one subscription's terms."""
        terms = subscription.terms
        own = {
            "subscription_id": subscription.id,
            "confirmation_policy": terms.confirmation_policy,
            "client_reference": terms.client_reference,
        }
        unheard = set()
        deliveries: dict[str, Delivery] = {}
        for event in events:
            unwanted = event["event_type"] == "wallet.activity.detected" and not terms.notify_detected
            if unwanted or event["reverts_event_id"] in unheard:
                unheard.add(event["event_id"])
                continue
            copy = event | own
            if copy.get("confirmation_status") == "finalized" and terms.confirmation_policy["mode"] != "finalized":
                copy["confirmation_status"] = "confirmed"
            deliveries[event["event_id"]] = delivery = delivery_of(copy, subscription.endpoint)
            if not is_forged:
                self._feed.add(copy, delivery.body)
            # A reorg cancels a stage that has not left yet, and under a pause none has.
            if not subscription.endpoint.active and (stage := deliveries.get(event["reverts_event_id"])):
                stage.state = "cancelled"
        return list(deliveries.values())

    def _active(self) -> list[Subscription]:
        """For an order that moves the chain on, which ends any initializing."""
        self._subscriptions.activate(math.inf)
        return self._subscriptions.live

    def _troubled(self, order: Fault) -> list[Chain]:
        watched = list(dict.fromkeys(subscription.chain for subscription in self._active()))
        if order.network:
            return [self.chains[access.known_network(order.network.lower())]]
        if order.kind == "gap" and not watched:
            raise invalid(f"There is no active subscription for a gap to overlap. {_SUBSCRIBE}")
        return watched or list(self.chains.values())
