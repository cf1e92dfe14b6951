"""Blocks in which the provider was not watching one of our addresses, and which of them have been scanned."""

from collections.abc import Iterable, Iterator

from wsctl.grouping import grouped
from wsctl.inbox import subscriptions
from wsctl.inbox.model import Inbox
from wsctl.inbox.repository import addresses, events, nodes
from wsctl.providers.capabilities import CoverageApi
from wsctl.providers.records import BalanceChange, CoverageGap, Watch

Range = tuple[int, int]
"""The first block and the last."""


_NOT_YET_FINAL = 200
"""How many blocks before a subscription's stop count as unwatched. Stopping cancels the deposits that were not final
yet, and WalletShield does not say which block was final then. This is over twice the lag of finality on any of its
chains."""


def every_gap(inbox: Inbox, api: CoverageApi | None) -> list[CoverageGap]:
    if api is None:
        return skipped(inbox, None)
    subscriptions.learn(inbox, api.watches(), complete=True)
    changes = map(blocks_of, reported_changes(inbox, None))
    return [*api.recorded_gaps(), *after_stops(inbox), *changes, *skipped(inbox, None)]


def skipped(inbox: Inbox, since: float | None) -> list[CoverageGap]:
    """The blocks that `chain skip` gave up, and those that passed while a chain had no node."""
    return [CoverageGap(*found, []) for found in nodes.skipped(inbox.db, since or 0)]


def after_stops(inbox: Inbox) -> Iterator[CoverageGap]:
    """The blocks that went unwatched because a subscription was stopped.

    Stopping cancels the deposits that were not final yet, so a gap starts some blocks before the stop. It ends where
    the next subscription to the address starts, or at the stop if there is none. Its `watches` are the stopped
    subscription, and then that next one.
    """
    for watches in grouped(addresses.watches_with_a_stop(inbox.db), lambda w: (w.network, w.address)).values():
        for watch in watches:
            if watch.stopped and watch.start_block is not None:
                first = max(watch.start_block, (watch.stop_block or 0) + 1 - _NOT_YET_FINAL)
                successor = _successor(watch, watches)
                last = (successor.start_block or 0) - 1 if successor else watch.stop_block
                if last is not None and first <= last:
                    yield CoverageGap(watch.network, first, last, [watch, successor] if successor else [watch])


def _successor(stopped: Watch, watches: Iterable[Watch]) -> Watch | None:
    start = stopped.start_block or 0
    others = (watch for watch in watches if watch.start_block and (watch.start_block > start or not watch.stopped))
    return min(others, key=lambda watch: watch.start_block or 0, default=None)


def reported_changes(inbox: Inbox, since: float | None) -> Iterator[BalanceChange]:
    """Each balance change of real money once, though every subscription to the address reports it."""
    reader = inbox.provider.reader({})
    if reader.balance_change_type:
        found = events.find(inbox.db, state="audit_only", type=reader.balance_change_type, since=since)
        yield from filter(None, map(reader.balance_change, {event.event_id: event.body for event in found}.values()))


def blocks_of(change: BalanceChange) -> CoverageGap:
    return CoverageGap(change.network, change.first, change.last, [Watch("", change.network, change.address, None)])


def unscanned(inbox: Inbox, gaps: Iterable[CoverageGap]) -> list[Range]:
    """The unscanned parts of gaps on one chain. A scan that ran before wsctl knew a gap's addresses did not look for
    payments to them, so it does not count."""
    left: list[Range] = []
    for gap in gaps:
        seq, start = addresses.seq_when_watched(inbox.db, {watch.address for watch in gap.watches}), gap.first
        for first, last in () if seq is None else nodes.scanned_within(inbox.db, gap.network, gap.first, gap.last, seq):
            if start < first:
                left.append((start, first - 1))
            start = max(start, last + 1)
        if start <= gap.last:
            left.append((start, gap.last))
    return _merged(left)


def _merged(ranges: Iterable[Range]) -> list[Range]:
    merged: list[Range] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged
