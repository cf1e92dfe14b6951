import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import httpx
import msgspec

from wsctl.check_rows import Check
from wsctl.errors import CursorExpired, Error, ProviderError, RequestNotRead
from wsctl.providers.api import TransferIds, not_found, parse
from wsctl.providers.capabilities import MAX_LOOKUPS, CoverageApi, DeliveriesApi, RotationApi
from wsctl.providers.records import CoverageGap, Delivery, Endpoint, FeedPage, QueuedTest, Rotation, Watch, utc
from wsctl.providers.signing import Key
from wsctl.providers.walletshield import health, records
from wsctl.providers.walletshield.records import NetworkState, Raw, Subscription
from wsctl.times import within, zoned_time
from wsctl.wire.http import Params, Reply, segment
from wsctl.wire.paging import PagingGuard, check_rows

T = TypeVar("T")
_MAX_LOOKUPS = 20
"""`review` asks for up to this many deposits one by one. For more, it reads the whole feed."""
PAGE = 1000
ENDPOINTS = "/v1/webhook-endpoints"

_RESET_CURSOR = "Start the feed again with `wsctl cursors reset`. No event is stored twice."
HINTS = {
    "invalid_request": "Correct the request. Sending it again will not help.",
    "invalid_cursor": _RESET_CURSOR,
    "invalid_api_key": "Check that the API key is whole and current.",
    "network_not_allowed": "`wsctl walletshield networks` lists the networks of this API key.",
    "insufficient_scope": "Ask WalletShield for a key with the read and write scopes.",
    "resource_not_found": "Check the id, and that it belongs to this API key.",
    "idempotency_conflict": "Another request used this idempotency key. Check the resource, then try again.",
    "subscription_conflict": "A subscription cannot be changed. Stop the old one, then create it again.",
    "endpoint_not_paused": "Something resumed the endpoint meanwhile. Run the command again.",
    "delivery_not_retryable": "It is delivered or cancelled, or its subscription is stopped. Try `wsctl events sync`.",
    "cursor_filter_mismatch": _RESET_CURSOR,
    "cursor_expired": "Events have left the feed unread. Check that period on the chain, then run "
    "`wsctl events sync --accept-gap`.",
    "invalid_address": "Check the address against its network.",
    "unsupported_asset": "Only the USDT contract in `wsctl walletshield networks` is watched.",
    "unsupported_confirmation_policy": "`wsctl walletshield networks -o json` lists each network's policies.",
    "invalid_callback_url": "The URL must be public HTTPS with a trusted certificate, and no password or redirect.",
    "rate_limited": "The usual quota is 120 requests a minute. Wait, or lower --rate.",
    "subscription_limit_exceeded": "Stop a subscription, or ask WalletShield for a higher limit.",
    "network_unavailable": "Hold new transfers until `wsctl walletshield networks` shows it available.",
    "service_unavailable": "Try again later.",
}


class _Page(msgspec.Struct):
    data: list[msgspec.Raw]
    has_more: bool
    next_cursor: str | None = None


def _endpoint(raw: Raw) -> Endpoint:
    return Endpoint(
        id=raw["id"],
        url=raw["url"],
        status="active" if raw["status"] == "active" else "paused",
        description=raw.get("description"),
        events=None,
        created_at=utc(raw.get("created_at")),
        raw={name: value for name, value in raw.items() if name != "signing_secret"},
    )


def _queued_test(raw: Raw) -> QueuedTest:
    return QueuedTest(raw["event_id"], raw["delivery_id"], raw)


class WalletShieldApi(RotationApi, DeliveriesApi, CoverageApi):
    statuses = {
        "pending": "pending",
        "sending": "pending",
        "retry": "pending",
        "delivered": "delivered",
        "manual": "dead",
        "cancelled": "cancelled",
    }
    feed_filters = ("subscription_id", "network", "event_type", "activity_id")
    idempotency_window = 24 * 3600
    issues_secrets = True
    records_reach = 89 * 86400
    pauses_to_change_url = True

    def sign(self, request: httpx.Request) -> None:
        request.headers["Authorization"] = f"Bearer {self.account.secrets['api-key']}"

    def error_in(self, reply: Reply) -> Error | None:
        if reply.status < 300:
            return None
        if reply.status == 403 and not reply.request_id:
            ray = reply.headers.get("cf-ray", "none")
            message = f"WalletShield's CDN blocked the request before the API saw it (CF-Ray: {ray})."
            hint = "Your API key is not at fault. Give WalletShield the CF-Ray."
            return RequestNotRead(message, hint, code="cdn_blocked")
        body = reply.fields()
        fields = body["error"] if isinstance(body.get("error"), dict) else {}
        code = str(fields.get("code") or "")
        error = reply.error(fields.get("message"), code, HINTS.get(code))
        error.request_id = error.request_id or body.get("request_id")
        if code in ("subscription_limit_exceeded", "network_not_allowed"):  # Neither a retry nor a new key helps.
            error = ProviderError(error.message, error.hint, code=code, request_id=error.request_id)
        if code == "cursor_expired" and isinstance(details := fields.get("details"), dict):
            error = CursorExpired(error.message, error.hint, request_id=error.request_id)
            error.earliest = details.get("earliest_cursor")
        return error

    def returns_secret(self, method: str, path: str) -> str | None:
        match = re.search(rf"{ENDPOINTS}(/[^/]+/rotate-secret)?$", path) if method == "POST" else None
        return match and ("webhooks rotate-secret ID" if match[1] else "webhooks register --url URL")

    def endpoints(self) -> Iterator[Endpoint]:
        return self._list(ENDPOINTS, {}, _endpoint)

    def register(
        self, url: str, description: str | None, events: Sequence[str] | None, idempotency_key: str
    ) -> tuple[Endpoint, Key]:
        def created(raw: Raw) -> tuple[Endpoint, Key]:
            return _endpoint(raw), Key(raw["signing_key_id"], raw["signing_secret"], None, raw["id"])

        body = {"url": url} | ({"description": description} if description else {})
        return self._write("POST", ENDPOINTS, body, idempotency_key, created)

    def change(self, endpoint_id: str, changes: Mapping[str, Any], idempotency_key: str) -> Endpoint:
        return self._write("PATCH", f"{ENDPOINTS}/{segment(endpoint_id)}", dict(changes), idempotency_key, _endpoint)

    def rotate(self, endpoint_id: str, overlap: int, idempotency_key: str) -> Rotation:
        def rotated(raw: Raw) -> Rotation:
            new = Key(raw["key_id"], raw["signing_secret"], None, endpoint_id)
            return Rotation(new, raw.get("previous_key_id"), zoned_time(raw.get("previous_key_expires_at")))

        path = f"{ENDPOINTS}/{segment(endpoint_id)}/rotate-secret"
        return self._write("POST", path, {"overlap_seconds": overlap}, idempotency_key, rotated)

    def send_test(
        self, endpoint_id: str, network: str | None, scenario: str | None, idempotency_key: str
    ) -> QueuedTest:
        body = {"network": (network or "ethereum-sepolia").lower(), "scenario": scenario or "incoming"}
        path = f"{ENDPOINTS}/{segment(endpoint_id)}/test"
        return self._write("POST", path, body, idempotency_key, _queued_test)

    def signing_key_id(self, endpoint: Endpoint) -> str | None:
        return endpoint.raw.get("signing_key_id")

    def deliveries(self, status: str | None = None, endpoint_id: str | None = None) -> Iterator[Delivery]:
        return self._list("/v1/deliveries", {"status": status, "webhook_endpoint_id": endpoint_id}, self._delivery)

    def delivery(self, delivery_id: str) -> Delivery | None:
        found = self._list("/v1/deliveries", {"delivery_id": delivery_id}, self._delivery)
        return next((delivery for delivery in found if delivery.id == delivery_id), None)

    def failing_statuses(self) -> list[str]:
        return ["retry"]

    def is_failing(self, delivery: Delivery) -> bool:
        return delivery.provider_status == "retry"

    def died_by(self, delivery: Delivery) -> float | None:
        """Only the time of creation is known. Unless its first attempt was refused, it lived for up to 60 minutes."""
        at_once = delivery.attempts == 1 and delivery.error != "notification_expired"
        return delivery.moment and delivery.moment + (0 if at_once else 3600)

    def harmless_if_dead(self, delivery: Delivery) -> bool:
        return delivery.raw.get("subscription_id", "") is None

    def advice(self, delivery: Delivery) -> str | None:
        if delivery.status == "dead" and delivery.error == "notification_expired":
            return "notification_expired: it waited over 60 minutes. `wsctl events sync` fetches it from the feed."
        return None

    def why_not_retry(self, delivery: Delivery) -> str | None:
        if delivery.provider_status in ("retry", "manual"):
            return None
        return "it is already queued" if delivery.status == "pending" else f"it is {delivery.status}"

    def retry(self, delivery: Delivery, idempotency_key: str) -> None:
        path = f"/v1/deliveries/{segment(delivery.id)}/retry"
        self.http.request("POST", path, body={}, idempotency_key=idempotency_key)

    def feed(self, filters: Mapping[str, str], cursor: str | None, unsettled: TransferIds) -> Iterator[FeedPage]:
        for page, _ in self._pages("/v1/events", filters, cursor):
            yield FeedPage([bytes(row) for row in page.data], page.next_cursor, has_more=page.has_more)

    def review(self, since: float | None, unconfirmed: TransferIds) -> Iterator[FeedPage]:
        """Events in the feed never change, so only the `unconfirmed` deposits are looked up.

        `since` is not used, because the feed has no filter by time.
        """
        ids = list(unconfirmed())
        is_few = len(ids) <= _MAX_LOOKUPS and all(name.startswith("act_") for name in ids)
        for filters in [{"activity_id": name} for name in ids] if is_few else [{}]:
            for page in self.feed(filters, None, list):
                yield FeedPage(page.rows, has_more=page.has_more)

    def networks(self) -> list[NetworkState]:
        reply = self.http.request("GET", "/v1/networks")
        return parse(reply, lambda answer: [*map(records.network_state, answer["data"])])

    def subscriptions(self, **filters: str | None) -> Iterator[Subscription]:
        return self._list("/v1/subscriptions", filters, records.subscription)

    def subscription(self, subscription_id: str) -> Subscription:
        found = (watch for watch in self.subscriptions(subscription_id=subscription_id) if watch.id == subscription_id)
        return next(found, None) or not_found("subscription", subscription_id, "walletshield subscriptions list")

    def subscribe(self, body: Raw, idempotency_key: str) -> Subscription:
        return self._write("POST", "/v1/subscriptions", body, idempotency_key, records.subscription)

    def stop(self, subscription_id: str) -> Raw:
        return self._write("DELETE", f"/v1/subscriptions/{segment(subscription_id)}", None, None, dict)

    def watches(self, ids: Collection[str] | None = None) -> list[Watch]:
        if ids is not None and len(ids) <= MAX_LOOKUPS:
            return [found.as_watch() for name in ids for found in self.subscriptions(subscription_id=name)]
        return [subscription.as_watch() for subscription in self.subscriptions()]

    def balances(self, network: str, address: str) -> list[records.Balance]:
        def snapshots(answer: Raw) -> list[records.Balance]:
            # The document does not say whether `data` is the snapshot or a list of them.
            data = answer["data"]
            return [*map(records.balance, data if isinstance(data, list) else [data])]

        params = {"network": network, "asset": "USDT", "address": address}
        return parse(self.http.request("GET", "/v1/balance-snapshots", params=params), snapshots)

    def gaps(self, network: str, subscriptions: list[Subscription]) -> Iterator[records.Gap]:
        params: Params = {"network": network, "limit": 200}
        return self._list("/v1/collection-gaps", params, lambda raw: records.gap(raw, subscriptions))

    def health(self) -> list[Check]:
        return list(health.collection(self.networks(), list(self.subscriptions())))

    def recorded_gaps(self) -> list[CoverageGap]:
        return self._recorded_gaps(self.networks(), list(self.subscriptions()), None)

    def coverage(self, since: float | None, is_scanned: Callable[[CoverageGap], bool]) -> list[Check]:
        networks, subscriptions = self.networks(), list(self.subscriptions())
        gaps = health.gaps(self._recorded_gaps(networks, subscriptions, since), is_scanned)
        return [gaps, health.processing(_watched(networks, subscriptions)), *health.collection(networks, subscriptions)]

    def _recorded_gaps(
        self, networks: list[NetworkState], subscriptions: list[Subscription], since: float | None
    ) -> list[CoverageGap]:
        watches = {watch.id: watch.as_watch() for watch in subscriptions}
        recorded = [
            CoverageGap(gap.network, gap.from_block, gap.through_block, [watches[name] for name in gap.subscriptions])
            for network in _watched(networks, subscriptions)
            for gap in self.gaps(network.network, subscriptions)
            if gap.subscriptions and within(zoned_time(gap.created_at), since, None)
        ]
        return [*recorded, *health.unprocessed(networks, watches.values())]

    def contracts(self) -> dict[str, str]:
        return {network.network: network.contract for network in self.networks() if network.contract}

    def _write(
        self, method: str, path: str, body: Raw | None, idempotency_key: str | None, make: Callable[[Raw], T]
    ) -> T:
        reply = self.http.request(method, path, body=body, idempotency_key=idempotency_key)
        return parse(reply, lambda answer: make(answer["data"]))

    def _pages(self, path: str, params: Params, cursor: str | None = None) -> Iterator[tuple[_Page, Reply]]:
        progress = PagingGuard(path)
        while True:
            reply = self.http.request("GET", path, params={"limit": PAGE, **params, "cursor": cursor})
            try:
                page = msgspec.json.decode(reply.body, type=_Page)
            except (ValueError, RecursionError) as problem:
                raise reply.unexpected(problem) from None
            check_rows(reply, page.data, PAGE)
            yield page, reply
            if not page.has_more:
                return
            if page.next_cursor in (None, cursor):
                raise progress.stalled()
            cursor = page.next_cursor
            # A cursor is opaque and may differ each time, so a repeated last row also counts as a stall.
            progress.advance([cursor, *map(bytes, page.data[-1:])], empty=not page.data)

    def _list(self, path: str, params: Params, make: Callable[[Raw], T]) -> Iterator[T]:
        for _, reply in self._pages(path, params):
            yield from parse(reply, lambda answer: [*map(make, answer["data"])])

    def _delivery(self, raw: Raw) -> Delivery:
        scheduled = raw["status"] in ("pending", "retry")  # Otherwise next_attempt_at means nothing.
        return Delivery(
            id=raw["id"],
            event_id=raw.get("event_id"),
            endpoint_id=raw.get("webhook_endpoint_id"),
            status=self.statuses.get(raw["status"], "pending"),
            provider_status=raw["status"],
            attempts=raw.get("attempt_count"),
            http_status=raw.get("last_http_status"),
            error=raw.get("last_error_code"),
            created_at=utc(raw.get("created_at")),
            last_attempt_at=None,
            next_attempt_at=utc(raw.get("next_attempt_at")) if scheduled else None,
            raw=raw,
        )


def _watched(networks: list[NetworkState], subscriptions: list[Subscription]) -> list[NetworkState]:
    names = {watch.network for watch in subscriptions}
    return [network for network in networks if network.network in names]


API = WalletShieldApi
