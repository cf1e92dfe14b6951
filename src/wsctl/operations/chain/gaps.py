"""Blocks in which the provider was not watching an address of ours, and which of them a scan has made up for."""

from collections.abc import Iterable, Iterator

from wsctl.grouping import grouped
from wsctl.inbox.model import Inbox
from wsctl.inbox.repository import addresses, nodes
from wsctl.providers.records import Unwatched, Watch

Range = tuple[int, int]
"""The first block and the last."""


def between_subscriptions(inbox: Inbox) -> Iterator[Unwatched]:
    """From a stopped subscription to its successor. If its last block is unknown, its first is taken."""
    for watches in grouped(addresses.watches_with_a_stop(inbox.db), lambda w: (w.network, w.address)).values():
        for watch in watches:
            if watch.stopped and watch.start_block is not None and (resumed := _resumed_at(watch, watches)):
                first = watch.start_block if watch.stop_block is None else watch.stop_block + 1
                if first < resumed:
                    yield Unwatched(watch.network, first, resumed - 1, [watch])


def _resumed_at(stopped: Watch, watches: Iterable[Watch]) -> int | None:
    start = stopped.start_block or 0
    return min(
        (w.start_block for w in watches if w.start_block and (w.start_block > start or not w.stopped)), default=None
    )


def unscanned(inbox: Inbox, gaps: Iterable[Unwatched]) -> list[Range]:
    """What is left of gaps on one chain. A scan counts only if it knew the addresses that the gap concerns."""
    left: list[Range] = []
    for gap in gaps:
        seq, start = addresses.seq_when_watched(inbox.db, {watch.address for watch in gap.watches}), gap.first
        for first, last in () if seq is None else nodes.scanned_within(inbox.db, gap.network, gap.first, gap.last, seq):
            left += [(start, first - 1)] * (start < first)
            start = max(start, last + 1)
        left += [(start, gap.last)] * (start <= gap.last)
    return _merged(left)


def _merged(ranges: Iterable[Range]) -> list[Range]:
    merged: list[Range] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged
