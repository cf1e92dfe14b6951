"""Prometheus metrics. They are computed when scraped, so a request pays for one counter."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from wsctl.chains.rpc.node import WrongChain
from wsctl.errors import Error
from wsctl.inbox.repository import events, nodes, policy, queue, transfers, waiting
from wsctl.providers.signing import Request
from wsctl.receiver.connection import Response
from wsctl.receiver.log import Log
from wsctl.receiver.service import ProfileService
from wsctl.receiver.watchdog import JOBS
from wsctl.store.backlog import extent

_CAUSES = (
    *("header_missing", "header_malformed", "id_mismatch", "signature_mismatch", "wrong_tenant"),
    *("unknown_key_id", "key_expired", "timestamp_stale", "timestamp_unit"),
)
_GAUGES = {
    "store_up": "1 if the store can be written, and its keys read",
    "backlog_events": "Webhooks that are acknowledged, and not decided yet",
    "backlog_oldest_timestamp_seconds": "When the oldest of them was acknowledged",
    "last_event_timestamp_seconds": "When the newest webhook was stored",
    "disk_free_bytes": "Free space on a SQLite profile's disk",
    "last_sync_timestamp_seconds": "When the last complete sync started",
    "held_transfers": "Transfers that wait for an operator",
    "disputed_credits": "Credits that the chain backs and the provider contradicts",
    "unprovable_deposits": "Deposits that cannot be checked until an asset or a node is added",
    "quarantined_events": "Authentic events that could not be interpreted",
    "forwards_pending": "Messages that the app has not taken yet",
    "forwards_dead": "Messages that are no longer tried",
    "forwards_oldest_timestamp_seconds": "When the oldest unsent message was queued",
}
_CHAIN_GAUGES = {
    "node_up": "1 if the node answered the last question for its final block",
    "node_wrong_chain": "1 if the node is on another chain",
    "chain_final_block": "The newest final block that the node has shown",
    "chain_final_block_timestamp_seconds": "The time of the newest final block",
    "chain_advanced_timestamp_seconds": "When the final block was last seen to advance",
    "chain_finality_seconds": "By how much the chain's final block trails",
    "chain_scanned_timestamp_seconds": "Every block that was final at this time has been scanned",
    "chain_scanned_block": "How far the chain has been scanned",
    "chain_waiting_deposits": "Deposits that wait for the chain's verdict",
    "chain_oldest_waiting_timestamp_seconds": "When the oldest waiting deposit was first received",
}


class Metrics:
    def __init__(self, services: Sequence[ProfileService], log: Log) -> None:
        self._services, self._log = services, log
        # They start at zero, since `rate` cannot see the first rise of a counter that did not exist before.
        self._failures = {(service.name, *answer): 0 for service in services for answer in _failures_of(service)}

    async def __call__(self, request: Request) -> Response:
        text = await asyncio.to_thread(generate_latest, self)
        return Response(200, text, [("content-type", CONTENT_TYPE_LATEST)])

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily("wsctl_requests", "Webhooks answered", labels=["profile", "status", "outcome"])
        for (profile, status, outcome), count in (self._failures | dict(self._log.requests)).items():
            requests.add_metric([profile, str(status), outcome], count)
        forwards = CounterMetricFamily("wsctl_forward_attempts", "Attempts to forward", labels=["profile", "outcome"])
        for labels, count in dict(self._log.forwards).items():
            forwards.add_metric(labels, count)
        dropped = CounterMetricFamily("wsctl_log_lines_dropped", "Lines lost to a slow reader", self._log.dropped)
        gauges, chain_gauges = _families(_GAUGES, ["profile"]), _families(_CHAIN_GAUGES, ["profile", "chain"])
        stalled = GaugeMetricFamily("wsctl_job_stalled", "1 if a job makes no progress", labels=["profile", "job_name"])
        for service in self._services:
            for job in JOBS:
                stalled.add_metric([service.name, job], service.watchdog.is_stalled(job))
            for name, value in _readings(service).items():
                if value is not None:
                    gauges[name].add_metric([service.name], value)
            for chain, name, value in _chain_readings(service):
                if value is not None:
                    chain_gauges[name].add_metric([service.name, chain], value)
        yield from (requests, forwards, dropped, stalled, *gauges.values(), *chain_gauges.values())


def _families(meanings: dict[str, str], labels: list[str]) -> dict[str, GaugeMetricFamily]:
    return {name: GaugeMetricFamily(f"wsctl_{name}", meaning, labels=labels) for name, meaning in meanings.items()}


def _failures_of(service: ProfileService) -> list[tuple[int, str]]:
    refusals = [(503 if cause in service.scheme.temporary_causes else 401, cause) for cause in _CAUSES]
    return [*refusals, (503, "not_stored"), (503, "keys_changed")]


def _readings(service: ProfileService) -> dict[str, float | None]:
    with suppress(Error), closing(service.profile.db.reopen()) as db:
        backlog, waiting_webhooks = queue.backlog(db), extent(db)
        return {
            "store_up": service.healthy,
            "backlog_events": waiting_webhooks.events,
            "backlog_oldest_timestamp_seconds": waiting_webhooks.oldest if waiting_webhooks.events else None,
            "last_event_timestamp_seconds": events.last_webhook_at(db),
            "disk_free_bytes": db.free_bytes(),
            "last_sync_timestamp_seconds": policy.last_sync_at(db),
            "held_transfers": transfers.count_needing_a_person(db),
            "disputed_credits": transfers.count_disputed(db),
            "unprovable_deposits": sum(count for _, count, _ in waiting.impossible_to_check(db)),
            "quarantined_events": events.count_quarantined(db),
            "forwards_pending": backlog.pending,
            "forwards_dead": backlog.dead,
            "forwards_oldest_timestamp_seconds": backlog.oldest,
        }
    return {"store_up": 0}


def _chain_readings(service: ProfileService) -> Iterator[tuple[str, str, float | None]]:
    """These come from the store, so every receiver shows them, not only the one that watches the chains."""
    if not service.config.nodes:
        return
    with suppress(Error), closing(service.profile.db.reopen()) as db:
        for chain, node in nodes.states(db).items():
            backlog = waiting.backlog(db, chain)
            yield chain, "node_up", node.problem is None
            yield chain, "node_wrong_chain", node.problem_code == WrongChain.code
            yield chain, "chain_final_block", node.final_block
            yield chain, "chain_final_block_timestamp_seconds", node.final_block_at
            yield chain, "chain_advanced_timestamp_seconds", node.advanced_at
            yield chain, "chain_finality_seconds", node.finality
            yield chain, "chain_scanned_timestamp_seconds", node.caught_up_at
            yield chain, "chain_scanned_block", node.scanned_block
            yield chain, "chain_waiting_deposits", backlog.deposits
            yield chain, "chain_oldest_waiting_timestamp_seconds", backlog.oldest_at
