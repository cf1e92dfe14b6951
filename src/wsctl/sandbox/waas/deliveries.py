"""WaaS's deliveries: six attempts, each with the transaction as it is by then."""

from itertools import islice
from typing import Annotated, Literal
from uuid import UUID

from msgspec import Meta

from wsctl import jsontext
from wsctl.providers.fixtures import Payload
from wsctl.providers.waas.signature import SCHEME
from wsctl.sandbox.clock import Clock
from wsctl.sandbox.dispatcher import Delivery, Dispatcher
from wsctl.sandbox.waas.transactions import Limit, Transactions
from wsctl.sandbox.web import ApiRequest, Input, JsonResponse
from wsctl.times import parse_duration, rfc3339
from wsctl.wire.sender import Answer

RETRY_SCHEDULE = ("1m", "5m", "30m", "2h", "12h")
_STATUS = {"waiting": "PENDING", "sending": "PENDING", "delivered": "DELIVERED", "dead": "DEAD"}


class _Page(Input, rename="camel"):
    endpoint_id: UUID | None = None
    status: Literal["PENDING", "DELIVERED", "DEAD"] | None = None
    limit: Limit = 50
    before: Annotated[int, Meta(ge=1)] | None = None


class WaasDispatcher(Dispatcher):
    scheme = SCHEME
    budget = len(RETRY_SCHEDULE) + 1

    def __init__(self, clock: Clock, allow_remote: bool, transactions: Transactions) -> None:
        super().__init__(clock, allow_remote)
        self._transactions = transactions

    def retry_delay(self, delivery: Delivery, answer: Answer) -> float | None:
        tries = len(delivery.round)
        return parse_duration(RETRY_SCHEDULE[tries - 1]) if tries < self.budget else None

    def body(self, delivery: Delivery) -> bytes:
        """A prompt first attempt shows the event's own stage. Any later one shows the transaction as it is now."""
        latest = self._transactions.get(delivery.subject) if delivery.delayed else None
        return jsontext.encode(jsontext.decode(delivery.body) | {"data": latest}) if latest else delivery.body

    def page(self, call: ApiRequest) -> JsonResponse:
        query = call.query(_Page)
        endpoint_id = query.endpoint_id and str(query.endpoint_id)
        end = len(self.deliveries) if query.before is None else min(len(self.deliveries), query.before - 1)
        matching = (
            delivery
            for delivery in map(self.deliveries.__getitem__, reversed(range(end)))
            if query.status in (None, _STATUS[delivery.state]) and endpoint_id in (None, delivery.endpoint.id)
        )
        return JsonResponse(200, {"items": [self._view(delivery) for delivery in islice(matching, query.limit)]})

    def _view(self, delivery: Delivery) -> Payload:
        last = delivery.last
        return {
            "id": delivery.number,
            "eventId": delivery.event_id,
            "eventType": delivery.event_type,
            "endpointId": delivery.endpoint.id,
            "url": delivery.endpoint.url,
            "status": _STATUS[delivery.state],
            "attempt": len(delivery.round),
            "responseStatus": last and last.answer.status,
            "lastError": last and last.error,
            "durationMs": last and round(last.answer.seconds * 1000),
            "lastAttemptAt": last and rfc3339(last.at),
            "nextAt": rfc3339(self.next_attempt_at(delivery)),
        }
