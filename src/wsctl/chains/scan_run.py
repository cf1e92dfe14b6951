"""One run of `chain scan`: which blocks it covers, and how it goes on after an interruption."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from math import inf
from typing import NamedTuple, NoReturn

from wsctl import clock
from wsctl.chains import nodes
from wsctl.chains.gaps import Range, unscanned
from wsctl.chains.rpc.group import NodeGroup
from wsctl.chains.rpc.node import Trace
from wsctl.chains.scanning import Scanner, reason_not_to_scan
from wsctl.errors import NodeError, UsageError
from wsctl.inbox.repository import addresses
from wsctl.inbox.repository import nodes as stored
from wsctl.money.chain import Chain
from wsctl.money.judging import Block
from wsctl.money.model import Transfer
from wsctl.profile import audit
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
    since: float | None = None


def first_block_since(node: NodeGroup, moment: float, final: int) -> int:
    """The first block whose time is `moment` or later.

    The search steps back from the final block in doubling strides. Bisecting the whole chain would ask for very old
    blocks, which a node may have pruned.
    """

    def time_of(number: int) -> int:
        [block] = node.final_blocks([number])
        if not isinstance(block, Block):
            raise block or NodeError(f"the node lacks block {number}")
        return block.time

    step = 1
    while step <= final and time_of(final - step) >= int(moment):
        step *= 2
    return bisect_left(range(final + 1), int(moment), max(0, final - step), final - step // 2 + 1, key=time_of)


def _size(ranges: Sequence[Range]) -> int:
    return sum(last - first + 1 for first, last in ranges)


class Scan:
    def __init__(self, profile: Profile, chain: Chain, wanted: ScanRange, tell: Callable[[str], None]) -> None:
        self._profile, self._db, self._chain, self._wanted, self._tell = profile, profile.db, chain, wanted, tell
        self._bookmark = f"scan_bookmark {chain.name}"
        changes = audit.last_seq(self._db, "assets.%"), audit.last_seq(self._db, "addresses.%")
        self._job = " ".join(map(str, (wanted.first, wanted.last, *changes, addresses.newest_watched_seq(self._db))))
        """A bookmark serves only the same job. After a change of addresses or assets, the blocks before it
        may hold payments that the first run did not look for."""

    def run(self, progress: Progress, trace: Trace | None) -> Iterator[Transfer]:
        """Yields each payment that the scan finds and no provider has announced, once it is stored."""
        name = self._chain.name
        if reason := reason_not_to_scan(self._profile, self._chain):
            self._tell(f"{name} was not scanned: {reason}.")
            return
        with nodes.connected(self._profile, self._chain, trace) as node:
            final, began_at = nodes.probe(self._db, name, node).number, clock.now()
            ranges, scanner = self._ranges(node, final), Scanner(self._profile, self._chain, node)
            cursor = stored.states(self._db)[name].scanned_block
            with progress(f"Scanning {name}", _size(ranges)) as advance:
                for first, last in ranges:
                    yield from self._cover(scanner, first, last, advance)
            if self._wanted == ScanRange():
                yield from scanner.settle_postponed(inf)
                with self._db.transaction():
                    stored.note_caught_up(self._db, name, began_at)
                ranges = [(cursor + 1, final)] * (cursor < final)  # only the new blocks are reported
        span = f", from {ranges[0][0]} to {ranges[-1][1]}" if ranges else ""
        self._tell(f"Scanned {counted(_size(ranges), 'block')} of {name}{span}. The final block is {final}.")

    def _ranges(self, node: NodeGroup, final: int) -> list[Range]:
        first, last, gaps, since = self._wanted
        if gaps is not None:
            ranges = unscanned(self._profile, [gap for gap in gaps if gap.network == self._chain.name])
        elif since is not None:
            ranges = [(first_block_since(node, since, final), final)]
        elif first is None:
            ranges = [(stored.states(self._db)[self._chain.name].reread_block + 1, final)]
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
                clock.sleep(pause)
            elif failure:
                self._give_up(failure, first, last)

    def _give_up(self, failure: NodeError, first: int, last: int) -> NoReturn:
        name = self._chain.name
        if self._wanted == ScanRange():
            with self._db.transaction():
                stored.set_scan_problem(self._db, name, failure.problem)
        again = f"`wsctl chain scan --chain {name} --from-block {first}`" if self._wanted.since else "it again"
        failure.hint = (
            f"Blocks {first} to {last} of {name} are not scanned. Run {again} to go on, if need be after "
            f"`wsctl chain add {name} --also`."
        )
        raise failure

    def _save_bookmark(self, block: int | None) -> None:
        """Remember where to resume a scan with --from-block. A scan from the cursor, or of the gaps, needs no bookmark,
        since the blocks that it has scanned are recorded anyway."""
        if self._wanted.first is not None:
            with self._db.transaction():
                self._db.set_meta(self._bookmark, block and f"{self._job} {block}")

    def _resumed_at(self) -> int | None:
        asked, _, block = (self._db.meta(self._bookmark) or "").rpartition(" ")
        if asked != self._job:
            return None
        self._tell(f"Going on from block {block}, where this scan was interrupted.")
        return int(block)
