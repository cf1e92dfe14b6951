"""WalletShield's routes, and which subscriptions get each event."""

import math
from collections.abc import Mapping

from wsctl.grouping import grouped
from wsctl.providers.fixtures import EventSpec, Payload
from wsctl.providers.walletshield import PROVIDER
from wsctl.sandbox.blockchain import TransferLog
from wsctl.sandbox.clock import Clock
from wsctl.sandbox.commands import Emit, Fault
from wsctl.sandbox.dispatcher import Delivery
from wsctl.sandbox.settings import SandboxOptions
from wsctl.sandbox.standin import StandIn
from wsctl.sandbox.story import State, Story
from wsctl.sandbox.walletshield import access
from wsctl.sandbox.walletshield.chains import CollectedChain, Gaps
from wsctl.sandbox.walletshield.deliveries import WalletShieldDispatcher
from wsctl.sandbox.walletshield.endpoints import Endpoints, delivery_of
from wsctl.sandbox.walletshield.feed import Feed
from wsctl.sandbox.walletshield.idempotency import Idempotency
from wsctl.sandbox.walletshield.paging import Pager
from wsctl.sandbox.walletshield.subscriptions import Subscription, Subscriptions
from wsctl.sandbox.walletshield.wallets import Wallets
from wsctl.sandbox.web import ApiError, ApiRequest, JsonResponse, Routes, invalid

_SUBSCRIBE = "Create one with `wsctl walletshield subscriptions create`."
_STATES: dict[str, State] = {"detected": "pending", "finalized": "final", "reverted": "reverted"}


class WalletShieldStandIn(StandIn):
    provider = PROVIDER
    chains: Mapping[str, CollectedChain]
    units = ("amount", "amount_raw")
    own_faults = ("expired-cursor", "gap", "stalled", "incomplete-coverage", "network-down")

    def __init__(self, settings: SandboxOptions, clock: Clock, chains: Mapping[str, CollectedChain]) -> None:
        super().__init__(settings, clock, chains)
        run = EventSpec(self.rng).hex(8)
        pager = Pager(run)
        self.dispatcher = dispatcher = WalletShieldDispatcher(clock, settings.allow_remote_delivery, pager, run)
        self._endpoints = endpoints = Endpoints(dispatcher, pager, self.rng)
        self._subscriptions = subscriptions = Subscriptions(
            self.chains, endpoints, dispatcher, pager, self.rng, settings.max_subscriptions
        )
        self._gaps = Gaps(pager)
        self._feed = Feed(clock, pager)
        self._wallets = Wallets(subscriptions, self._gaps)
        self._idempotency = Idempotency(clock)
        self._routes: Routes[JsonResponse] = Routes(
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
                "GET /v1/deliveries": dispatcher.page,
                "POST /v1/deliveries/{id}/retry": dispatcher.retry,
                "GET /v1/collection-gaps": self._gaps.page,
            }
        )

    @classmethod
    def account(cls, settings: SandboxOptions) -> dict[str, str]:
        return {"api-key": access.API_KEY, "webhook-key": PROVIDER.scheme.example_key.secret}

    def blocked_at_edge(self, call: ApiRequest) -> bool:
        return call.headers.get("user-agent", "").startswith("Python-urllib")

    def authenticate(self, call: ApiRequest) -> None:
        access.authenticate(call)

    def answer(self, call: ApiRequest, request_id: str) -> JsonResponse:
        self._subscriptions.activate(self.clock.now())
        keyed = call.method in ("POST", "PATCH")
        reply = self._idempotency.once(call, self._routes) if keyed else self._routes(call)
        return JsonResponse(reply.status, reply.body | {"request_id": request_id})

    def error_response(self, error: ApiError, request_id: str) -> JsonResponse:
        fields = {"code": error.code, "message": error.message, "details": error.details}
        return JsonResponse(error.status, {"error": fields, "request_id": request_id})

    def fault(self, command: Fault) -> None:
        if command.kind == "expired-cursor":
            self._feed.drop_all()
        elif command.kind in self.own_faults:
            for chain in self._chains_for(command):
                if command.kind == "gap":
                    self._gaps.skip(chain)
                elif command.kind == "stalled":
                    chain.stall()
                elif command.kind == "incomplete-coverage":
                    chain.unprocessed_block = chain.mine()
                else:
                    chain.down = True
        else:
            super().fault(command)
            for chain in self.chains.values() if command.kind == "clear" else ():
                chain.clear_faults()

    def spec(self, command: Emit) -> EventSpec:
        network = command.network and access.known_network(command.network.lower())
        if command.scenario in ("test", "webhook.test"):
            return EventSpec(self.rng, network=network)
        watched = [subscription.terms for subscription in self._active()]
        for terms in watched:
            if (
                network in (None, terms.network)
                and (command.address is None or terms.address in (command.address, command.address.lower()))
                and command.reference in (None, terms.client_reference)
            ):
                others = (t.address for t in watched if t.network == terms.network and t.address != terms.address)
                treasury = next(others, None) if command.scenario == "sweep" else None
                return EventSpec(self.rng, network=terms.network, address=terms.address, counterparty=treasury)
        raise invalid(f"No active subscription matches, so WalletShield would see nothing. {_SUBSCRIBE}")

    def state_of(self, event: Payload) -> State | None:
        return _STATES.get(event.get("confirmation_status", ""))

    def record(self, story: Story, event: Payload) -> None:
        chain, event["occurred_at"] = self.chains[event["network"]], story.spec.time
        if event["event_type"] == "wallet.balance.reconciled":
            self._wallets.reconcile(chain, event)
        if not (state := self.state_of(event)):
            return
        raw, contract, address = int(event["amount_raw"]), event["token_contract"], event["address"]
        log = TransferLog(event["tx_hash"], contract, event["from"], event["to"], raw, event["event_index"])
        event["block_number"], event["block_hash"] = story.mine(event["activity_id"], state, chain, log)
        change = raw * story.sign((event["activity_id"], address), state)
        if change and story.is_on_chain and contract == chain.facts.contract:
            is_incoming = event["direction"] == "in"
            self._wallets.move(chain, address, change if is_incoming else -change, chain.head)
            if is_incoming and story.is_on_record and story.command.scenario != "sweep":
                self.ledger.add(chain.name, event["asset"], change, event["decimals"])

    def publish(self, story: Story, events: list[Payload]) -> list[list[Delivery]]:
        if events[0]["event_type"] == "webhook.test":
            return [[delivery_of(events[0], endpoint)] for endpoint in self._endpoints.all]
        return [
            [delivery for event in seen if (delivery := self._announce(story, subscription, event))]
            for wallet, seen in grouped(events, lambda event: (event["network"], event["address"])).items()
            for subscription in self._subscriptions.watching(*wallet)
            if subscription.anchor
        ]

    def _announce(self, story: Story, subscription: Subscription, event: Payload) -> Delivery | None:
        """Makes this subscription's copy of the event, adds it to the feed, and returns its delivery.

        Returns None for a `detected` event that the subscription did not ask for, and for the reversal of an event that
        it was never sent.
        """
        terms, reverts = subscription.terms, event["reverts_event_id"]
        reversed_stage = story.sent.get((subscription.id, reverts))
        is_unwanted = event["event_type"] == "wallet.activity.detected" and not terms.notify_detected
        if is_unwanted or (reverts and not reversed_stage and story.command.scenario != event["event_type"]):
            return None
        copy = event | {
            "subscription_id": subscription.id,
            "confirmation_policy": terms.confirmation_policy,
            "client_reference": terms.client_reference,
        }
        if copy.get("confirmation_status") == "finalized" and terms.confirmation_policy["mode"] != "finalized":
            copy["confirmation_status"] = "confirmed"
        delivery = delivery_of(copy, subscription.endpoint)
        # The `conflict` scenario repeats an event id with another amount. That goes out as a webhook, but the feed
        # keeps only the first.
        if story.sent.setdefault((subscription.id, event["event_id"]), delivery) is delivery and story.is_on_record:
            self._feed.add(copy, delivery.body)
        # A reversal cancels the delivery of the event that it takes back, if that is still waiting. The sandbox does so
        # only at a paused endpoint, so that an active one gets every event of the scenario.
        if reversed_stage and reversed_stage.state == "waiting" and not subscription.endpoint.active:
            reversed_stage.state = "cancelled"
        return delivery

    def _active(self) -> list[Subscription]:
        """Emitting an event mines a block, so every subscription that is still initializing becomes active."""
        self._subscriptions.activate(math.inf)
        return [*self._subscriptions.live.values()]

    def _chains_for(self, command: Fault) -> list[CollectedChain]:
        watched = list(dict.fromkeys(subscription.chain for subscription in self._active()))
        if command.network:
            return [self.chains[access.known_network(command.network.lower())]]
        if command.kind == "gap" and not watched:
            raise invalid(f"There is no active subscription for a gap to overlap. {_SUBSCRIBE}")
        return watched or list(self.chains.values())


STAND_IN = WalletShieldStandIn
