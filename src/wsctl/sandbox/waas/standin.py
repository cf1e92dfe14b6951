"""WaaS's routes, authentication and events."""

import base64
from collections.abc import Mapping

from wsctl import jsontext
from wsctl.providers.fixtures import EXAMPLE_TENANT, EventSpec, Payload
from wsctl.providers.recipe import parse_recipe
from wsctl.providers.waas import EVENT_TYPES, PROVIDER
from wsctl.sandbox.blockchain import Blockchain, usdt_on
from wsctl.sandbox.clock import Clock
from wsctl.sandbox.commands import Emit
from wsctl.sandbox.dispatcher import Delivery, Endpoint
from wsctl.sandbox.settings import SandboxOptions
from wsctl.sandbox.signed import SignedRequests
from wsctl.sandbox.standin import StandIn
from wsctl.sandbox.story import State, Story
from wsctl.sandbox.waas.deliveries import RETRY_SCHEDULE, WaasDispatcher
from wsctl.sandbox.waas.endpoints import Endpoints
from wsctl.sandbox.waas.transactions import DECIMALS, Transactions
from wsctl.sandbox.web import ApiError, ApiRequest, JsonResponse, Routes, found

DEFAULT_CUSTOMER = "customer-1"
_SECRET = b"waas_example_NOT_A_REAL_SECRET_1"  # 32 bytes, so that it is an Ed25519 seed too
_OPEN_ROUTE = "/v1/webhooks/event_types"
_ERRORS = {"invalid_request": (422, "BAD_REQUEST"), "resource_not_found": (404, "NOT_FOUND")}
_ENDS: dict[str, State] = {"COMPLETED": "final", "FAILED": "reverted"}


class WaasStandIn(StandIn):
    provider = PROVIDER
    units = ("amount_raw",)
    assets = [usdt_on("ethereum-mainnet", "ethereum", "USDT")]

    def __init__(self, settings: SandboxOptions, clock: Clock, chains: Mapping[str, Blockchain]) -> None:
        super().__init__(settings, clock, chains)
        self._chain, account = chains["ethereum-mainnet"], self.account(settings)
        self._signed = SignedRequests(parse_recipe(settings.auth_recipe), account["api-key"], account["api-secret"])
        self._public_key = {"keyId": PROVIDER.scheme.example_key.id, "publicKey": account["webhook-key"]}
        self._transactions = transactions = Transactions(self.ledger)
        self.dispatcher = dispatcher = WaasDispatcher(clock, settings.allow_remote_delivery, transactions)
        self._endpoints = endpoints = Endpoints(dispatcher, self.rng)
        self._routes: Routes[JsonResponse] = Routes(
            {
                f"GET {_OPEN_ROUTE}": self._event_types,
                "GET /v1/webhooks/public_key": lambda call: JsonResponse(200, self._public_key),
                "GET /v1/webhooks/deliveries": dispatcher.page,
                "POST /v1/webhooks/events/{id}/resend": self._resend,
                "GET /v1/webhooks": endpoints.page,
                "POST /v1/webhooks": endpoints.create,
                "PATCH /v1/webhooks/{id}": endpoints.change,
                "DELETE /v1/webhooks/{id}": endpoints.disable,
                "POST /v1/webhooks/{id}/test": self._test,
                "GET /v1/transactions": transactions.page,
                "GET /v1/transactions/{id}": transactions.show,
                "GET /v1/users/{id}/balances": transactions.balances,
            }
        )

    @classmethod
    def account(cls, settings: SandboxOptions) -> dict[str, str]:
        spellings = {"utf-8": _SECRET.decode(), "hex": _SECRET.hex(), "base64": base64.b64encode(_SECRET).decode()}
        return {
            "api-key": "waas_example_key",
            "api-secret": spellings[parse_recipe(settings.auth_recipe).key_encoding],
            "tenant-id": EXAMPLE_TENANT,
            "webhook-key": PROVIDER.scheme.verifying_secret(PROVIDER.scheme.example_key.secret),
        }

    def authenticate(self, call: ApiRequest) -> None:
        if (call.method, call.path) != ("GET", _OPEN_ROUTE):
            self._signed.check(call)

    def answer(self, call: ApiRequest, request_id: str) -> JsonResponse:
        return self._routes(call)

    def error_response(self, error: ApiError, request_id: str) -> JsonResponse:
        status, code = _ERRORS.get(error.code, (error.status, error.code.upper()))
        return JsonResponse(status, {"code": code, "message": error.message})

    def spec(self, command: Emit) -> EventSpec:
        customer = command.reference or DEFAULT_CUSTOMER
        return EventSpec(
            self.rng, decimals=DECIMALS, network=command.network, address=command.address, reference=customer
        )

    def state_of(self, event: Payload) -> State | None:
        if event["type"].startswith("TRANSACTION_"):
            return _ENDS.get(event["data"]["status"], "pending")
        return "reverted" if event["type"] == "DEPOSIT_REVERSED" else None

    def record(self, story: Story, event: Payload) -> None:
        data, customer = event["data"], story.spec.reference or DEFAULT_CUSTOMER
        event["createdAt"] = story.spec.time
        if event["type"] == "MANUAL_DEPOSIT_CREDITED":
            self._transactions.credit(customer, data, 1)
        if event["type"] == "DEPOSIT_REVERSED":
            # If DEPOSIT_REVERSED is emitted on its own, its deposit does not exist, and there is nothing to record.
            data = (known := self._transactions.get(data["depositId"])) and known | {"status": "REVERSED"}
        if not (data and (state := self.state_of(event))):
            return
        if (data["kind"], data["networkKey"]) == ("DEPOSIT", "ethereum"):
            log = self._chain.payment(data["txHash"], data["address"], int(data["amountRaw"]))
            story.mine(data["id"], state, self._chain, log)
        # The `conflict` scenario repeats COMPLETED with another amount. That goes out as a webhook, but WaaS's record
        # and the totals keep the first amount.
        if story.is_on_record and ((sign := story.sign(data["id"], state)) or state != "final"):
            self._transactions.put(data, story.spec.time)
            self._transactions.credit(customer, data, sign)

    def publish(self, story: Story, events: list[Payload]) -> list[list[Delivery]]:
        if events[0]["type"] == "WEBHOOK_TEST":
            return [[self._test_delivery(endpoint)] for endpoint in self._endpoints.active()]
        for event in events if story.is_on_record else ():
            self.dispatcher.by_event.setdefault(event["eventId"], [])  # known to resend, even if sent nowhere
        return [
            [_delivery(endpoint, e) for e in events if not endpoint.events or e["type"] in endpoint.events]
            for endpoint in self._endpoints.active()
        ]

    def _test_delivery(self, endpoint: Endpoint) -> Delivery:
        event = PROVIDER.fixtures.test(EventSpec(self.rng))
        event["data"]["endpointId"] = endpoint.id
        return _delivery(endpoint, event)

    def _test(self, call: ApiRequest, endpoint_id: str) -> JsonResponse:
        delivery = self._test_delivery(self._endpoints.get(endpoint_id))
        self.dispatcher.send([delivery])
        return JsonResponse(202, {"eventId": delivery.event_id})

    def _resend(self, call: ApiRequest, event_id: str) -> JsonResponse:
        deliveries = found(self.dispatcher.by_event.get(event_id), "event")
        for delivery in deliveries:
            self.dispatcher.requeue(delivery)
        return JsonResponse(200, {"eventId": event_id, "requeued": len(deliveries)})

    def _event_types(self, call: ApiRequest) -> JsonResponse:
        signature = {
            "algorithm": "Ed25519",
            **self._public_key,
            "headers": PROVIDER.scheme.header_names,
            "signedMessage": "<X-WaaS-Timestamp>.<raw request body>",
            "signatureHeaderFormat": "keyId=v1,sig=<hex>",
        }
        return JsonResponse(200, {"eventTypes": EVENT_TYPES, "signature": signature, "retrySchedule": RETRY_SCHEDULE})


def _delivery(endpoint: Endpoint, event: Payload) -> Delivery:
    return Delivery(endpoint, event["eventId"], event["type"], jsontext.encode(event), event["data"].get("id"))


STAND_IN = WaasStandIn
