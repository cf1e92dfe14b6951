from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import httpx
from msgspec import Struct

from wsctl import clock, jsontext
from wsctl.errors import Error, ProviderError
from wsctl.providers import answers
from wsctl.providers.api import TransferIds, parse, text
from wsctl.providers.capabilities import DeliveriesApi, EndpointsApi
from wsctl.providers.recipe import Recipe, parse_recipe
from wsctl.providers.records import Delivery, Endpoint, FeedPage, QueuedTest, utc
from wsctl.providers.signing import Key
from wsctl.providers.waas.events import transaction_paths
from wsctl.providers.waas.transaction_pages import TransactionPages
from wsctl.wire.http import Params, Reply, segment
from wsctl.wire.paging import PagingGuard, check_rows

PAGE = 200
OVERLAP = 15 * 60
"""Seconds before the last sync at which the next one starts, to catch rows that became visible late."""

_HINTS = {
    "BAD_REQUEST": "Check the URL and the event types. `wsctl waas event-types` lists them.",
    "LIMIT_EXCEEDED": "WaaS allows 10 active endpoints. Pause one with `wsctl webhooks pause ID`.",
    "NOT_FOUND": "Check the id, and that it belongs to this profile's tenant.",
}


class Transaction(Struct):
    """WaaS documents `id`, `kind` and `status`. The other fields are null unless the answer has them."""

    id: str
    kind: str | None
    status: str | None
    amount_raw: str | None
    asset: str | None
    network: str | None
    tx_hash: str | None
    created_at: str | None
    raw: dict[str, Any]


def _endpoint(raw: dict[str, Any]) -> Endpoint:
    return Endpoint(
        id=raw["id"],
        url=raw["url"],
        status="active" if raw["status"] == "ACTIVE" else "paused",
        description=raw.get("description"),
        events=raw.get("events"),
        created_at=utc(raw.get("createdAt")),
        raw=raw,
    )


def _key(raw: dict[str, Any]) -> Key:
    return Key(raw["keyId"], raw["publicKey"].lower())


class WaasApi(EndpointsApi, DeliveriesApi):
    statuses = {"PENDING": "pending", "DELIVERED": "delivered", "DEAD": "dead"}
    resends_whole_events = True
    money_types = ("TRANSACTION_STATUS_UPDATED", "DEPOSIT_REVERSED", "MANUAL_DEPOSIT_CREDITED")
    webhook_only_types = ("MANUAL_DEPOSIT_CREDITED",)
    changes_old_records = True

    def sign(self, request: httpx.Request) -> None:
        self._sign_by(self._recipe, request)

    def error_in(self, reply: Reply) -> Error | None:
        if reply.status < 300:
            return None
        # The error body is not documented, so its code and message are read where they usually are.
        fields = reply.fields()
        fields = fields["error"] if isinstance(fields.get("error"), dict) else fields
        code = text(fields.get("code"))
        hint = "Check the api-key, the api-secret, the auth recipe and the clock." if reply.status == 401 else None
        return reply.error(fields.get("message") or fields.get("error"), code, hint or _HINTS.get(code or ""))

    def endpoints(self) -> Iterator[Endpoint]:
        return iter(parse(self.http.request("GET", "/v1/webhooks"), lambda rows: [*map(_endpoint, rows)]))

    def register(
        self, url: str, description: str | None, events: Sequence[str] | None, idempotency_key: str
    ) -> tuple[Endpoint, None]:
        fields = {"url": url, "description": description, "events": events}
        body = {name: value for name, value in fields.items() if value is not None}
        return parse(self.http.request("POST", "/v1/webhooks", body=body), _endpoint), None

    def change(self, endpoint_id: str, changes: Mapping[str, Any], idempotency_key: str) -> Endpoint:
        body = dict(changes)
        if "status" in body:
            body["active"] = body.pop("status") == "active"
        reply = self.http.request("PATCH", f"/v1/webhooks/{segment(endpoint_id)}", body=body, repeatable=True)
        return parse(reply, _endpoint)

    def send_test(
        self, endpoint_id: str, network: str | None, scenario: str | None, idempotency_key: str
    ) -> QueuedTest:
        reply = self.http.request("POST", f"/v1/webhooks/{segment(endpoint_id)}/test")
        return parse(reply, lambda raw: QueuedTest(raw["eventId"], None, raw))

    def event_types(self) -> list[str]:
        return parse(self._catalogue(), lambda raw: list(raw["eventTypes"]))

    def platform_keys(self) -> list[Key]:
        if self.account.missing:  # the catalogue needs no credentials
            return [parse(self._catalogue(), lambda raw: _key(raw["signature"]))]
        return [parse(self.http.request("GET", "/v1/webhooks/public_key"), _key)]

    def deliveries(self, status: str | None = None, endpoint_id: str | None = None) -> Iterator[Delivery]:
        before, progress = None, PagingGuard("deliveries")
        while True:
            page = self._deliveries({"status": status, "endpointId": endpoint_id, "limit": PAGE, "before": before})
            progress.advance(delivery.id for delivery in page[-1:])
            yield from page
            if len(page) < PAGE:
                return
            before = page[-1].id

    def delivery(self, delivery_id: str) -> Delivery | None:
        """WaaS has no route for one delivery. Ids are numbers and the list is newest first, so ask for one row before
        id + 1. If that is another delivery, search the whole list.
        """
        if not (delivery_id.isascii() and delivery_id.isdigit() and len(delivery_id) < 19):
            return None
        page = self._deliveries({"limit": 1, "before": int(delivery_id) + 1})
        return page[0] if page and page[0].id == delivery_id else super().delivery(delivery_id)

    def harmless_if_dead(self, delivery: Delivery) -> bool:
        return self.type_of(delivery) == "WEBHOOK_TEST"

    def type_of(self, delivery: Delivery) -> str | None:
        return text(delivery.raw.get("eventType"))

    def retry(self, delivery: Delivery, idempotency_key: str) -> None:
        self.http.request("POST", f"/v1/webhooks/events/{segment(delivery.event_id or '')}/resend")

    def transactions(self, since: float | None) -> Iterator[Transaction]:
        for page in self._transaction_pages(since):
            yield from (self._transaction(jsontext.decode(row)) for row in page.rows)

    def transaction(self, transaction_id: str) -> Transaction:
        return self._transaction(jsontext.decode(self._fetch(transaction_id)))

    def balances(self, customer: str) -> Any:
        return self.http.request("GET", f"/v1/users/{segment(customer)}/balances").json()

    def feed(self, filters: Mapping[str, str], cursor: str | None, unsettled: TransferIds) -> Iterator[FeedPage]:
        """The cursor is the time of the last sync. It moves only with the last page, so a broken sync starts over."""
        started = clock.now()
        try:
            yield from self._transaction_pages(float(cursor) - OVERLAP if cursor else None)
        except Error:
            # Refresh pending deposits even if the list cannot be read, and then report the list's error.
            with suppress(Error):
                yield from self._refresh(unsettled)
            raise
        watermark = started - (self.http.clock_skew or 0)
        yield FeedPage([], f"{watermark:.0f}")
        yield from self._refresh(unsettled)

    def review(self, since: float | None, unconfirmed: TransferIds) -> Iterator[FeedPage]:
        yield from self._transaction_pages(since)
        yield from self._refresh(unconfirmed)

    def _refresh(self, ids: TransferIds) -> Iterator[FeedPage]:
        """Fetch by id, since a list from `createdFrom` misses an older transaction that has changed."""
        for transaction_id in ids():
            try:
                yield FeedPage([self._fetch(transaction_id)])
            except ProviderError as error:
                if error.code not in ("NOT_FOUND", "http_404"):
                    raise
                yield FeedPage([], unknown=[transaction_id])

    @cached_property
    def _recipe(self) -> Recipe:
        return parse_recipe(self.account.settings.auth_recipe or "")

    def _transaction(self, raw: dict[str, Any]) -> Transaction:
        field = {name: text(jsontext.pick(raw, path)) for name, path in transaction_paths(self.options).items()}
        return Transaction(
            id=str(raw["id"]),
            kind=field["kind"],
            status=field["status"],
            amount_raw=field["amount_raw"],
            asset=field["asset"],
            network=field["network"],
            tx_hash=field["tx_hash"],
            created_at=utc(field["created_at"]),
            raw=raw,
        )

    def _catalogue(self) -> Reply:
        return self.http.request("GET", "/v1/webhooks/event_types", signed=False)

    def _fetch(self, transaction_id: str) -> bytes:
        reply = self.http.request("GET", f"/v1/transactions/{segment(transaction_id)}")

        def is_it(value: object) -> bool:
            return isinstance(value, dict) and str(value.get("id")).lower() == transaction_id.lower()

        path, document = self.options.get("transaction-object", "."), reply.json()
        if not is_it(jsontext.pick(document, path)):
            found = answers.paths_to(document, is_it)
            problem = f"The answer does not have the transaction {transaction_id} where it is expected"
            raise answers.misfit(
                reply, problem, {"transaction-object": found[0]} if found else {}, "Add --debug to see it."
            )
        return jsontext.exact_part(reply.body, path)

    def _deliveries(self, params: Params) -> list[Delivery]:
        reply = self.http.request("GET", "/v1/webhooks/deliveries", params=params)

        def deliveries(page: dict[str, Any]) -> list[Delivery]:
            check_rows(reply, page["items"], PAGE)
            return [*map(self._delivery, page["items"])]

        return parse(reply, deliveries)

    def _delivery(self, raw: dict[str, Any]) -> Delivery:
        status = self.statuses.get(raw["status"], "pending")
        return Delivery(
            id=str(raw["id"]),
            event_id=raw["eventId"],
            endpoint_id=raw.get("endpointId"),
            status=status,
            provider_status=raw["status"],
            attempts=raw.get("attempt"),
            http_status=raw.get("responseStatus"),
            error=raw.get("lastError"),
            created_at=None,
            last_attempt_at=utc(raw.get("lastAttemptAt")),
            next_attempt_at=utc(raw.get("nextAt")) if status == "pending" else None,
            raw=raw,
        )

    def _transaction_pages(self, since: float | None) -> Iterator[FeedPage]:
        return map(FeedPage, TransactionPages(self.http, self.options, since, PAGE))


API = WaasApi
