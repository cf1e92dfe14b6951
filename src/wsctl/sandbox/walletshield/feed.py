"""WalletShield's feed of published events."""

from bisect import bisect_left
from typing import Literal, NamedTuple

from msgspec import Raw

from wsctl.providers.fixtures import Payload
from wsctl.sandbox.clock import Clock
from wsctl.sandbox.walletshield.access import check_network, networks_of
from wsctl.sandbox.walletshield.paging import PageQuery, Pager
from wsctl.sandbox.web import ApiRequest, JsonResponse

RETENTION = 90 * 86400
_EventType = Literal[
    "wallet.activity.detected",
    "wallet.activity.confirmed",
    "wallet.activity.reverted",
    "wallet.balance.reconciled",
]


class _Page(PageQuery, kw_only=True):
    subscription_id: str | None = None
    network: str | None = None
    event_type: _EventType | None = None
    activity_id: str | None = None


class _Entry(NamedTuple):
    published: float
    body: bytes = b""
    subscription_id: str = ""
    network: str = ""
    event_type: str = ""
    activity_id: str | None = None


class Feed:
    def __init__(self, clock: Clock, pager: Pager) -> None:
        self._clock, self._pager = clock, pager
        self._entries: list[_Entry] = []
        self._dropped = 0

    def add(self, event: Payload, body: bytes) -> None:
        facts = (event["subscription_id"], event["network"], event["event_type"], event["activity_id"])
        self._entries.append(_Entry(self._clock.now(), body, *facts))

    def drop_all(self) -> None:
        self._entries.append(_Entry(self._clock.now()))  # so that even an up-to-date cursor expires
        self._dropped = len(self._entries)

    def page(self, call: ApiRequest) -> JsonResponse:
        query, visible = call.query(_Page), networks_of(call)
        check_network(call, query.network)
        cutoff = self._clock.now() - RETENTION
        earliest = bisect_left(self._entries, cutoff, self._dropped, key=lambda entry: entry.published)

        def wanted(entry: _Entry) -> bool:
            return (
                entry.network in visible
                and query.subscription_id in (None, entry.subscription_id)
                and query.network in (None, entry.network)
                and query.event_type in (None, entry.event_type)
                and query.activity_id in (None, entry.activity_id)
            )

        return self._pager.page(
            query, self._entries, wanted, lambda entry: Raw(entry.body), earliest=earliest, resumable=True
        )
