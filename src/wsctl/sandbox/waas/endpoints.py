"""WaaS's webhook endpoints."""

from dataclasses import dataclass, field
from random import Random

from wsctl.providers.fixtures import EventSpec, Payload
from wsctl.providers.waas import EVENT_TYPES
from wsctl.sandbox.dispatcher import Dispatcher, Endpoint, callback_url
from wsctl.sandbox.web import ApiError, ApiRequest, Input, JsonResponse, found, invalid
from wsctl.times import rfc3339

MAX_ACTIVE = 10


@dataclass(eq=False)
class WaasEndpoint(Endpoint):
    events: list[str] = field(default_factory=list)

    def view(self) -> Payload:
        return {
            "id": self.id,
            "url": self.url,
            "events": self.events,
            "description": self.description,
            "status": "ACTIVE" if self.active else "DISABLED",
            "createdAt": rfc3339(self.created_at),
        }


class _New(Input):
    url: str
    events: list[str] | None = None
    description: str | None = None


class _Change(Input):
    url: str | None = None
    events: list[str] | None = None
    description: str | None = None
    active: bool | None = None


class Endpoints:
    def __init__(self, dispatcher: Dispatcher, rng: Random) -> None:
        self._dispatcher, self._rng = dispatcher, rng
        self._all: dict[str, WaasEndpoint] = {}

    def get(self, endpoint_id: str) -> WaasEndpoint:
        return found(self._all.get(endpoint_id), "webhook endpoint")

    def active(self) -> list[WaasEndpoint]:
        return [endpoint for endpoint in self._all.values() if endpoint.active]

    def page(self, call: ApiRequest) -> JsonResponse:
        return JsonResponse(200, [endpoint.view() for endpoint in reversed(self._all.values())])

    def create(self, call: ApiRequest) -> JsonResponse:
        new = call.json(_New)
        _check(new)
        self._check_room()
        key = self._dispatcher.scheme.example_key
        endpoint = WaasEndpoint(EventSpec(self._rng).uuid(), new.url, key, new.description)
        endpoint.events = new.events or []
        self._all[endpoint.id] = endpoint
        return JsonResponse(201, endpoint.view())

    def change(self, call: ApiRequest, endpoint_id: str) -> JsonResponse:
        endpoint, change = self.get(endpoint_id), call.json(_Change)
        _check(change)
        if change.active and not endpoint.active:
            self._check_room()
        for name in ("url", "events", "description"):
            if (value := getattr(change, name)) is not None:
                setattr(endpoint, name, value)
        if change.active is not None:
            self._dispatcher.set_active(endpoint, change.active)
        return JsonResponse(200, endpoint.view())

    def disable(self, call: ApiRequest, endpoint_id: str) -> JsonResponse:
        self._dispatcher.set_active(self.get(endpoint_id), False)
        return JsonResponse(204)

    def _check_room(self) -> None:
        if len(self.active()) >= MAX_ACTIVE:
            raise ApiError(422, "limit_exceeded", f"at most {MAX_ACTIVE} active webhook endpoints")


def _check(fields: _New | _Change) -> None:
    if fields.url is not None:
        callback_url(fields.url, "bad_request")
    for event_type in fields.events or ():
        if event_type not in EVENT_TYPES:
            raise invalid(f"unknown event type {event_type:.100}")
