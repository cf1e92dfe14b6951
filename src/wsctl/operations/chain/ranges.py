"""One run of `chain scan`: which blocks it covers, and how it goes on after an interruption."""

import time
from collections.abc import Callable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from wsctl.chains.chain import Chain
from wsctl.chains.node import Trace
from wsctl.errors import NodeError, UsageError
from wsctl.inbox.repository import nodes as stored
from wsctl.money.model import Transfer
from wsctl.operations.chain import nodes
from wsctl.operations.chain.gaps import Range, unscanned
from wsctl.operations.chain.scanning import Scanner, reason_not_to_scan
from wsctl.profile.profile import Profile
from wsctl.progress import Progress
from wsctl.providers.records import CoverageGap
from wsctl.words import counted

_PAUSES = (0.5, 1, 2)
"""Seconds before each retry of a step that made no progress."""


class ScanRange(NamedTuple):
    """If no field is set, the scan goes on from its cursor."""

    first: int | None = None
    last: int | None = None
    gaps: Sequence[CoverageGap] | None = None


class Scan:
    def __init__(self, profile: Profile, chain: Chain, wanted: ScanRange, tell: Callable[[str], None]) -> None:
        self._profile, self._db, self._chain, self._wanted, self._tell = profile, profile.db, chain, wanted, tell
        self._bookmark = f"scan_bookmark {chain.name}"

    def run(self, progress: Progress, trace: Trace | None) -> Iterator[Transfer]:
        """Yields each finding, once it is stored."""
        name = self._chain.name
        if reason := reason_not_to_scan(self._profile, self._chain):
            self._tell(f"{name} was not scanned: {reason}.")
            return
        with nodes.connected(self._profile, self._chain, trace) as node:
            final = nodes.probe(self._db, name, node).number
            ranges, scanner = self._ranges(final), Scanner(self._profile, self._chain, node)
            total = sum(last - first + 1 for first, last in ranges)
            with progress(f"Scanning {name}", total) as advance:
                for first, last in ranges:
                    yield from self._cover(scanner, first, last, advance)
            if self._wanted == ScanRange():
                yield from scanner.settle_postponed(inf)
                with self._db.transaction():
                    stored.note_caught_up(self._db, name, time.time())
        span = f", from {ranges[0][0]} to {ranges[-1][1]}" if ranges else ""
        self._tell(f"Scanned {counted(total, 'block')} of {name}{span}. The final block is {final}.")

    def _ranges(self, final: int) -> list[Range]:
        first, last, gaps = self._wanted
        if gaps is not None:
            ranges = unscanned(self._profile, [gap for gap in gaps if gap.network == self._chain.name])
        elif first is None:
            ranges = [(stored.states(self._db)[self._chain.name].scanned_block + 1, final)]
        elif first > final:
            raise UsageError(f"Block {first} is not final on {self._chain.name}: the final block is {final}.")
        else:
            ranges = [(self._resumed_at() or first, final if last is None else last)]
        if any(end > final for _, end in ranges):
            self._tell(f"Blocks after {final} are not final yet, and are left out.")
        return [(start, min(end, final)) for start, end in ranges if start <= min(end, final)]

    def _cover(self, scanner: Scanner, first: int, last: int, advance: Callable[[int], None]) -> Iterator[Transfer]:
        pauses = iter(_PAUSES)
        while first <= last:
            try:
                through, found, failure = scanner.step(first, last)
            except NodeError as error:
                through, found, failure = first - 1, [], error
            if through >= first:
                advance(through - first + 1)
                first, pauses = through + 1, iter(_PAUSES)
                self._save_bookmark(first if first <= last else None)
            yield from found
            if failure and (pause := next(pauses, None)):
                time.sleep(pause)
            elif failure:
                failure.hint = f"The scan of {self._chain.name} stopped before block {first}. Run it again to go on."
                raise failure

    def _save_bookmark(self, block: int | None) -> None:
        """Only an explicit range needs a bookmark. The cursor and the gaps record their own progress."""
        if self._wanted.first is not None:
            with self._db.transaction():
                self._db.set_meta(self._bookmark, block and f"{self._wanted.first} {self._wanted.last} {block}")

    def _resumed_at(self) -> int | None:
        asked, _, block = (self._db.meta(self._bookmark) or "").rpartition(" ")
        if asked != f"{self._wanted.first} {self._wanted.last}":
            return None
        self._tell(f"Going on from block {block}, where this scan was interrupted.")
        return int(block)
