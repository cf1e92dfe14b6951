"""Prometheus metrics. They are computed when scraped, so a request pays for one counter."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from wsctl.errors import Error
from wsctl.inbox import outbox, queries
from wsctl.providers.signing import Request
from wsctl.receiver.lane import Lane
from wsctl.receiver.log import Log
from wsctl.receiver.server import Response

_GAUGES = {
    "wsctl_store_up": "1 if the store can be written",
    "wsctl_last_event_timestamp_seconds": "When the newest event was stored",
    "wsctl_last_sync_timestamp_seconds": "When the last complete sync started",
    "wsctl_held_transfers": "Transfers that wait for an operator",
    "wsctl_quarantined_events": "Authentic events that could not be interpreted",
    "wsctl_forwards_pending": "Messages that the app has not taken yet",
    "wsctl_forwards_dead": "Messages that are no longer tried",
    "wsctl_forwards_oldest_timestamp_seconds": "When the oldest unsent message was queued",
}


class Metrics:
    def __init__(self, lanes: Sequence[Lane], log: Log) -> None:
        self._lanes, self._log = lanes, log

    async def __call__(self, request: Request) -> Response:
        text = await asyncio.to_thread(generate_latest, self)
        return Response(200, text, [("content-type", CONTENT_TYPE_LATEST)])

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily("wsctl_requests", "Webhooks answered", labels=["profile", "status", "outcome"])
        for (profile, status, outcome), count in dict(self._log.requests).items():
            requests.add_metric([profile, str(status), outcome], count)
        forwards = CounterMetricFamily("wsctl_forward_attempts", "Attempts to forward", labels=["profile", "outcome"])
        for labels, count in dict(self._log.forwards).items():
            forwards.add_metric(labels, count)
        dropped = CounterMetricFamily(
            "wsctl_log_lines_dropped", "Lines that the log's reader missed", self._log.dropped
        )
        gauges = [GaugeMetricFamily(name, meaning, labels=["profile"]) for name, meaning in _GAUGES.items()]
        for lane in self._lanes:
            for gauge, value in zip(gauges, _readings(lane), strict=False):
                if value is not None:
                    gauge.add_metric([lane.name], value)
        yield from (requests, forwards, dropped, *gauges)


def _readings(lane: Lane) -> list[float | None]:
    """In the order of _GAUGES, and on a connection of their own."""
    with suppress(Error), closing(lane.profile.db.reopen()) as db:
        backlog = outbox.backlog(db)
        times = (queries.last_event_at(db), queries.last_sync_at(db))
        counts = (queries.count_holds(db), queries.count_events(db, "quarantined"))
        return [lane.healthy, *times, *counts, backlog.pending, backlog.dead, backlog.oldest]
    return [0]
