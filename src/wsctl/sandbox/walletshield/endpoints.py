"""WalletShield's webhook endpoints, their signing keys and their test events."""

from random import Random
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from wsctl import clock, jsontext
from wsctl.providers.fixtures import EventSpec, Payload
from wsctl.providers.signing import Key
from wsctl.providers.walletshield.fixtures import FIXTURES
from wsctl.providers.walletshield.networks import NETWORKS
from wsctl.sandbox.dispatcher import Delivery, Endpoint, callback_url
from wsctl.sandbox.walletshield.access import check_network
from wsctl.sandbox.walletshield.deliveries import WalletShieldDispatcher
from wsctl.sandbox.walletshield.paging import PageQuery, Pager
from wsctl.sandbox.web import ApiError, ApiRequest, Input, JsonResponse, found, invalid
from wsctl.times import rfc3339

MAX_ENDPOINTS = 10
_Description = Annotated[str, Meta(max_length=200)]


class _New(Input):
    url: str
    description: _Description | None = None


class _Change(Input):
    url: str | UnsetType = UNSET
    description: _Description | UnsetType | None = UNSET
    status: Literal["active", "paused"] | UnsetType = UNSET


class _Rotation(Input):
    overlap_seconds: Annotated[int, Meta(ge=300, le=86400)] = 3600


class _Test(Input):
    network: str
    scenario: Literal["incoming", "outgoing"] = "incoming"


class _Page(PageQuery, kw_only=True):
    endpoint_id: str | None = None


def over_quota(limit: int, things: str) -> ApiError:
    return ApiError(429, "subscription_limit_exceeded", f"The quota is {limit} {things}.", retry_after=60)


class Endpoints:
    def __init__(self, dispatcher: WalletShieldDispatcher, pager: Pager, rng: Random) -> None:
        self._dispatcher, self._pager, self._rng = dispatcher, pager, rng
        self.all: list[Endpoint] = []

    def get(self, endpoint_id: str) -> Endpoint:
        return found(next((e for e in self.all if e.id == endpoint_id), None), "webhook endpoint")

    def page(self, call: ApiRequest) -> JsonResponse:
        query = call.query(_Page)
        return self._pager.page(query, self.all, lambda e: query.endpoint_id in (None, e.id), _view)

    def create(self, call: ApiRequest) -> JsonResponse:
        new = call.json(_New)
        url = callback_url(new.url, "invalid_callback_url")
        if len(self.all) >= MAX_ENDPOINTS:
            raise over_quota(MAX_ENDPOINTS, "webhook endpoints")
        endpoint = Endpoint(f"wh_{EventSpec(self._rng).hex(16)}", url, self._new_key(), new.description)
        self.all.append(endpoint)
        return JsonResponse(201, {"data": _view(endpoint) | {"signing_secret": endpoint.key.secret}})

    def change(self, call: ApiRequest, endpoint_id: str) -> JsonResponse:
        endpoint, change = self.get(endpoint_id), call.json(_Change)
        if change == _Change():
            raise invalid("Give url, description or status.")
        if change.url is not UNSET:
            if endpoint.active:
                raise ApiError(409, "endpoint_not_paused", "Pause the endpoint before changing its URL.")
            endpoint.url = callback_url(change.url, "invalid_callback_url")
        if change.description is not UNSET:
            endpoint.description = change.description
        if change.status is not UNSET:
            self._dispatcher.set_active(endpoint, change.status == "active")
        endpoint.updated_at = clock.now()
        return JsonResponse(200, {"data": _view(endpoint)})

    def rotate(self, call: ApiRequest, endpoint_id: str) -> JsonResponse:
        endpoint, overlap = self.get(endpoint_id), call.json(_Rotation).overlap_seconds
        previous, endpoint.key, endpoint.updated_at = endpoint.key, self._new_key(), clock.now()
        data = {
            "endpoint_id": endpoint.id,
            "key_id": endpoint.key.id,
            "signing_secret": endpoint.key.secret,
            "previous_key_id": previous.id,
            # Real seconds at any speed: it is the receiver's clock that ends the overlap.
            "previous_key_expires_at": rfc3339(int(clock.now()) + overlap),
        }
        return JsonResponse(200, {"data": data})

    def test(self, call: ApiRequest, endpoint_id: str) -> JsonResponse:
        endpoint, test = self.get(endpoint_id), call.json(_Test)
        check_network(call, test.network)
        if not NETWORKS[test.network].testnet:
            raise invalid("Test events exist only on testnets.")
        event = FIXTURES.test(EventSpec(self._rng, network=test.network))
        event["direction"] = "in" if test.scenario == "incoming" else "out"
        delivery = delivery_of(event, endpoint)
        self._dispatcher.send([delivery])
        ids = {"delivery_id": self._dispatcher.id_of(delivery), "event_id": delivery.event_id}
        return JsonResponse(202, {"data": {**ids, "status": "pending", "simulated": True}})

    def _new_key(self) -> Key:
        return Key(f"key_{EventSpec(self._rng).hex(16)}", self._dispatcher.scheme.new_secret())


def delivery_of(event: Payload, endpoint: Endpoint) -> Delivery:
    """Its body is the event as the feed shows it. The dispatcher adds the delivery's id."""
    event.pop("delivery_id", None)
    body = jsontext.encode(event)
    return Delivery(endpoint, event["event_id"], event["event_type"], body, event["subscription_id"])


def _view(endpoint: Endpoint) -> Payload:
    return {
        "id": endpoint.id,
        "url": endpoint.url,
        "description": endpoint.description,
        "status": "active" if endpoint.active else "paused",
        "signing_key_id": endpoint.key.id,
        "created_at": rfc3339(endpoint.created_at),
        "updated_at": rfc3339(endpoint.updated_at),
    }
