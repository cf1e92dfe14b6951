"""Reading an EVM node's logs, without taking its word that there are no more.

A node may answer `[]` for blocks that it has pruned or not reached, and may cut an answer short, all with no error.
"""

from collections.abc import Callable, Collection, Iterator, Sequence

from wsctl import clock
from wsctl.batches import batched
from wsctl.chains.rpc import evm_answers as answers
from wsctl.chains.rpc.client import NodeRefused, TimedOut, result_or_error
from wsctl.chains.rpc.evm_answers import FoundLog
from wsctl.chains.rpc.json_rpc import AdaptiveSize, BatchRefused, Call, JsonRpc, Result
from wsctl.chains.rpc.node import MAX_RECIPIENTS, TRANSFER_TOPIC, Node, Scanned, Throttled, paid_in
from wsctl.errors import NodeError
from wsctl.money.chain import Head, ScannedTransfer
from wsctl.money.judging import Block, Receipt

_FEW_LOGS = 3000
"""A range of blocks grows only while it brings fewer logs than this."""
_RANGE_SIZES = 100, 10_000
"""The first and the largest size of a range of blocks."""
_BLOCKS_BY_HASH = 10
_FEE_HISTORY_BLOCKS = 1024
_UNFILTERED_FOR = 3600
"""Seconds for which a node that has refused the filter by recipient is asked without it."""
_FEWEST_CUT_TO = 2
_SAME_CAP_FOR, _PAUSE = 60, 1
"""A service may silently cap the logs in an answer. One that has just sent N logs has a cap of at least N, so a smaller
answer is whole. But the cap may be lowered, so N is forgotten after `_SAME_CAP_FOR` seconds, or after `_PAUSE` seconds
without a scan."""


class LogReader:
    def __init__(self, node: Node, rpc: JsonRpc, head_calls: list[Call], head: Callable[[Sequence[Result]], Head]):
        """`head` reads the results of `head_calls`."""
        self._node, self._rpc, self._head_calls, self._head = node, rpc, head_calls, head
        self._range = AdaptiveSize(*_RANGE_SIZES)
        self._too_many_recipients, self._refused_at = MAX_RECIPIENTS + 1, 0.0
        self._counted_since = self._last_read_at = 0.0
        self._most_logs = _FEWEST_CUT_TO
        """The size of the node's largest recent answer. A smaller one cannot have been cut."""

    def scan(self, first: int, last: int, contracts: Collection[str], recipients: Collection[str] | None) -> Scanned:
        if (now := clock.monotonic()) - self._counted_since > _SAME_CAP_FOR or now - self._last_read_at > _PAUSE:
            self._most_logs, self._counted_since = _FEWEST_CUT_TO, now
        through, sightings = self._read(first, last, contracts, recipients)
        through = self._shown_through(first, through, {sighting.block_number for sighting in sightings}, contracts)
        self._last_read_at = clock.monotonic()
        return Scanned(through, [sighting for sighting in sightings if sighting.block_number <= through])

    def _read(self, first: int, last: int, contracts: Collection[str], recipients: Collection[str] | None) -> Scanned:
        """When the node refuses, this halves the range, and then drops the filter by recipient."""
        small_batch, refused_count = [*self._head_calls, self._head_calls[0]], 0
        is_recent = clock.monotonic() - self._refused_at < _UNFILTERED_FOR
        if recipients and len(recipients) >= self._too_many_recipients and is_recent:
            recipients = None
        while self._rpc.batch.size >= len(small_batch):
            through = min(last, first + self._range.size - 1)
            try:
                scanned = self._read_range(first, through, contracts, recipients)
                if len(scanned.sightings) < _FEW_LOGS:
                    self._range.accepted()
                if refused_count:
                    self._too_many_recipients, self._refused_at = refused_count, clock.monotonic()
                    self._range = AdaptiveSize(*_RANGE_SIZES)
                return scanned
            except TimedOut:
                self._range.refused(through - first + 1)
                raise
            except NodeRefused as refusal:
                if isinstance(refusal, BatchRefused) and not self._rpc.accepts_batch(small_batch):
                    break
                if through > first:
                    self._range.refused(through - first + 1)
                elif recipients:
                    refused_count, recipients = len(recipients), None  # Some nodes take fewer topics than geth.
                else:
                    raise
        return self._read_by_hash(first, min(last, first + _BLOCKS_BY_HASH - 1), contracts, recipients)

    def _read_range(
        self, first: int, last: int, contracts: Collection[str], recipients: Collection[str] | None
    ) -> Scanned:
        """A node may silently clip a range to its own head, so the range counts only up to that."""
        call = "eth_getLogs", [_filter(contracts, recipients) | {"fromBlock": hex(first), "toBlock": hex(last)}]
        *head_results, result = self._rpc.call_batch([*self._head_calls, call])
        if (final := self._head(head_results).number) < first:
            raise _behind(first)
        return self._uncut(first, min(last, final), *answers.read_logs(result, first, last), contracts, recipients)

    def _read_by_hash(
        self, first: int, last: int, contracts: Collection[str], recipients: Collection[str] | None
    ) -> Scanned:
        """For a node without batches. Asking by hash is safe, since a node that lacks the block refuses."""
        scanned, wanted = Scanned(first - 1, []), _filter(contracts, recipients)
        try:
            for block in self._node.final_blocks(range(first, last + 1)):
                if not isinstance(block, Block):
                    raise block or _behind(scanned.through + 1)
                [result] = self._rpc.call_batch([("eth_getLogs", [wanted | {"blockHash": f"0x{block.hash}"}])])
                number = block.number
                whole = self._uncut(number, number, *answers.read_logs(result, number, number), contracts, recipients)
                scanned = Scanned(number, scanned.sightings + whole.sightings)
        except NodeError:
            if scanned.through < first:
                raise
        return scanned

    # Guarding against an answer that the node has silently cut short

    def _uncut(
        self,
        first: int,
        last: int,
        sightings: list[ScannedTransfer],
        count: int,
        contracts: Collection[str],
        recipients: Collection[str] | None,
    ) -> Scanned:
        """The part of an answer that is sure to be whole. The next scan starts with the rest.

        `count` is the number of logs in the answer. If no recent answer was larger, it may have hit the node's cap.
        """
        if count < self._most_logs:
            return Scanned(last, [sighting for sighting in sightings if sighting.block_number <= last])
        self._most_logs = count
        numbers = {sighting.block_number for sighting in sightings} or {first}
        if max(numbers) == first or last == first:
            whole = paid_in(self._receipts_in(first), contracts)
            if not {sighting for sighting in sightings if sighting.block_number == first} <= {*whole}:
                raise NodeError(f"the node sent a receipt of block {first} without its logs")
            return Scanned(first, whole)
        # A node may keep either the oldest logs or the newest, so both ends are asked for again.
        last = min(last, max(numbers) - 1)
        oldest = min(*numbers, last)
        # The blocks up to the oldest log are read again. If they are many, only half are, which bounds the recursion.
        end = oldest if oldest - first < _RANGE_SIZES[0] else (first + oldest) // 2
        start = self._read_range(first, end, contracts, recipients)
        if start.through < oldest:
            return start
        return Scanned(last, start.sightings + [one for one in sightings if oldest < one.block_number <= last])

    def _receipts_in(self, number: int) -> list[Receipt]:
        try:
            return self._node.receipts_in(number)
        except NodeRefused:
            [block] = self._node.final_blocks([number])
            found = self._node.receipts(sorted(block.transactions)) if isinstance(block, Block) else [block]
        for answer in found:
            if not isinstance(answer, Receipt):
                raise answer or NodeError(f"the node may have cut the logs of block {number}, and lacks its receipts")
        return [receipt for receipt in found if isinstance(receipt, Receipt)]

    # An answer that may be empty because the node lacks the logs

    def _shown_through(self, first: int, last: int, seen: Collection[int], contracts: Collection[str]) -> int:
        """The last block, up to `last`, for which the node has shown that it has the logs. `seen` holds the blocks in
        which it has just reported transfers.

        A node lacks either old blocks, which it has pruned, or new ones, which it has not reached. So it is enough to
        test the two ends: the first and the last block whose headers say that they have logs.
        """
        shown = max(seen, default=None)
        if (oldest := self._with_logs(range(first, min(seen, default=last + 1)))) is not None:
            if not self._has_logs(oldest, contracts, also_filtered=True):
                raise NodeError(f"the node gives no logs for block {oldest}, which has some: it is pruned, or behind")
            shown = max(oldest, shown or 0)
        while shown is not None and (newest := self._with_logs(range(last, shown, -1))) is not None:
            if self._has_logs(newest, contracts, also_filtered=False):
                break
            last = (shown + newest) // 2
        return last

    def _has_logs(self, number: int, contracts: Collection[str], also_filtered: bool) -> bool:
        """Whether the node gives logs for a block that is known to have some.

        With `also_filtered`, a query by address must work too: the node software Erigon has been seen to answer `[]`
        for a pruned block only when the query had a filter.
        """
        try:
            logs = self._logs_of(number, {})
        except NodeRefused:  # Some services insist on an address.
            if self._logs_of(number, {"address": sorted(contracts)}):
                return True
            token = next((log.contract for receipt in self._receipts_in(number) for log in receipt.logs), None)
            return token is None or bool(self._logs_of(number, {"address": [token]}))
        return bool(logs and (not also_filtered or self._logs_of(number, {"address": [logs[0].address]})))

    def _logs_of(self, number: int, wanted: dict[str, object]) -> list[FoundLog]:
        call = "eth_getLogs", [{"fromBlock": hex(number), "toBlock": hex(number), "topics": [], **wanted}]
        logs = answers.found_logs(self._rpc.patient_call(call))
        self._most_logs = max(self._most_logs, len(logs))
        return logs

    def _with_logs(self, numbers: range) -> int | None:
        """The first of these blocks whose header says that it has logs. On a busy chain, that is the very first."""
        for some in self._candidates(numbers):
            calls: list[Call] = [("eth_getBlockByNumber", [hex(number), False]) for number in some]
            for number, call, result in zip(some, calls, self._rpc.results(calls), strict=True):
                if answers.has_logs(self._rpc.patient_call(call) if isinstance(result, Throttled) else result, number):
                    return number
        return None

    def _candidates(self, numbers: range) -> Iterator[Sequence[int]]:
        """Yields, in groups, the blocks that may have logs. One `eth_feeHistory` call shows which of a thousand blocks
        used no gas, so on a quiet chain most headers need not be fetched."""
        yield numbers[:1]
        for start in range(1, len(numbers), _FEE_HISTORY_BLOCKS):
            part = numbers[start : start + _FEE_HISTORY_BLOCKS]
            call = "eth_feeHistory", [hex(len(part)), hex(max(part)), []]
            busy = result_or_error(answers.busy_blocks, self._rpc.patient_call(call), min(part), len(part))
            left = [number for number in part if isinstance(busy, NodeError) or number in busy]
            yield left[:1]
            yield from batched(left[1:], 50)


def _filter(contracts: Collection[str], recipients: Collection[str] | None) -> dict[str, object]:
    by_recipient = [None, [f"0x{address[2:]:0>64}" for address in recipients]] if recipients else []
    return {"address": sorted(contracts), "topics": [f"0x{TRANSFER_TOPIC}", *by_recipient]}


def _behind(number: int) -> NodeError:
    return NodeError(f"the node is behind: block {number} is not final there")
