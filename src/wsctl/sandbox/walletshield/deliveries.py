"""WalletShield's deliveries: what is retried, for how long, and the routes that show it."""

import random
from typing import Literal

from wsctl.providers.fixtures import Payload
from wsctl.providers.walletshield.signature import SCHEME
from wsctl.sandbox.clock import Clock
from wsctl.sandbox.dispatcher import NOT_SENT, TIMEOUT, Delivery, Dispatcher
from wsctl.sandbox.walletshield.paging import PageQuery, Pager
from wsctl.sandbox.web import ApiError, ApiRequest, Input, JsonResponse, found
from wsctl.times import rfc3339
from wsctl.wire.sender import Answer

AFTER_SILENCE = (5, 60, 120, 240, 480)
_LONGEST_WAIT = 3600


class _Page(PageQuery, kw_only=True):
    delivery_id: str | None = None
    subscription_id: str | None = None
    webhook_endpoint_id: str | None = None
    status: Literal["pending", "sending", "retry", "delivered", "manual", "cancelled"] | None = None


class WalletShieldDispatcher(Dispatcher):
    scheme = SCHEME
    budget = len(AFTER_SILENCE) + 1
    typical_failure = Answer(None, b"", 0.004, "cannot connect: Connection refused")
    lifetime = 3600

    def __init__(self, clock: Clock, allow_remote: bool, pager: Pager, run: str) -> None:
        super().__init__(clock, allow_remote)
        self._pager = pager
        self._prefix = f"dlv_{run}"

    def id_of(self, delivery: Delivery) -> str:
        return f"{self._prefix}{delivery.number:08}"

    def retry_delay(self, delivery: Delivery, answer: Answer) -> float | None:
        """Attempts with no answer are limited in number. Temporary errors are retried until the delivery expires."""
        silences = sum(attempt.answer.status is None for attempt in delivery.round)
        if answer.status is None:
            return AFTER_SILENCE[silences - 1] if silences < self.budget and answer is not NOT_SENT else None
        if not self.scheme.retries(answer.status):
            return None
        backoff = 5 * 2.0 ** min(len(delivery.round) - silences - 1, 10) * random.uniform(0.8, 1.2)
        return min(_LONGEST_WAIT, max(backoff, answer.retry_after or 0))

    def body(self, delivery: Delivery) -> bytes:
        """A webhook is the event as the feed has it, plus the delivery's id."""
        return b'%b,"delivery_id":"%b"}' % (delivery.body[:-1], self.id_of(delivery).encode())

    def page(self, call: ApiRequest) -> JsonResponse:
        query = call.query(_Page)
        rows = self.deliveries
        if query.delivery_id is not None:
            rows = [one] if (one := self._get(query.delivery_id)) else []

        def wanted(delivery: Delivery) -> bool:
            return (
                query.status in (None, _status(delivery))
                and query.subscription_id in (None, delivery.subject)
                and query.webhook_endpoint_id in (None, delivery.endpoint.id)
            )

        return self._pager.page(query, rows, wanted, self._view)

    def retry(self, call: ApiRequest, delivery_id: str) -> JsonResponse:
        delivery = found(self._get(delivery_id), "delivery")
        call.json(Input)
        status = _status(delivery)
        if status in ("delivered", "cancelled"):
            raise ApiError(409, "delivery_not_retryable", f"The delivery is {status}.")
        if delivery.withdrawn:
            raise ApiError(409, "delivery_not_retryable", "The delivery's subscription is stopped.")
        if status in ("retry", "manual"):
            self.requeue(delivery)
        return JsonResponse(202, {"data": {"delivery_id": delivery_id, "status": _status(delivery)}})

    def _get(self, delivery_id: str) -> Delivery | None:
        delivery = self.numbered(delivery_id.removeprefix(self._prefix))
        return delivery if delivery and self.id_of(delivery) == delivery_id else None

    def _view(self, delivery: Delivery) -> Payload:
        last = delivery.last
        delivered = last if delivery.state == "delivered" else None
        return {
            "id": self.id_of(delivery),
            "event_id": delivery.event_id,
            "subscription_id": delivery.subject,
            "webhook_endpoint_id": delivery.endpoint.id,
            "status": _status(delivery),
            "attempt_count": len(delivery.attempts) + (delivery.state == "sending"),
            "next_attempt_at": rfc3339(self.next_attempt_at(delivery)),
            "last_http_status": last and last.answer.status,
            "last_error_code": _error_code(delivery),
            "created_at": rfc3339(delivery.created_at),
            "delivered_at": delivered and rfc3339(delivered.at + delivered.answer.seconds),
        }


def _status(delivery: Delivery) -> str:
    if delivery.state == "waiting":
        return "retry" if delivery.round else "pending"
    return "manual" if delivery.state == "dead" else delivery.state


def _error_code(delivery: Delivery) -> str | None:
    """WalletShield documents only `notification_expired`. The other codes are invented."""
    if delivery.expired:
        return "notification_expired"
    if delivery.last is None or delivery.last.acknowledged:
        return None
    answer = delivery.last.answer
    if answer is NOT_SENT:
        return "sandbox_remote_delivery_not_allowed"
    if answer.status is None:
        return "timeout" if answer.seconds > TIMEOUT - 0.1 else "connection_failed"
    return f"http_{answer.status}"
