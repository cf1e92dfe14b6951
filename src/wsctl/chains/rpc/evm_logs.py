"""Reading an EVM node's logs, without taking its word that there are no more.

A node may answer `[]` for blocks that it has pruned or not reached, and may cut an answer short at either end, all with
no error. One URL may stand for many nodes, so no other request can show that an answer is whole. Hence one rule:

    An answer counts only for the blocks that lie between two of its own logs.

To have such logs, the query takes in one more block at each end, and its filter is widened to let through one
stranger's transfer from each: a witness. A block that cannot be enclosed in this way is read from its receipts.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Raw

from wsctl import clock
from wsctl.addresses import bare_hash
from wsctl.chains.rpc import evm_answers as answers
from wsctl.chains.rpc.client import NodeRefused, TimedOut, result_or_error
from wsctl.chains.rpc.evm_headers import Headers
from wsctl.chains.rpc.json_rpc import AdaptiveSize, Call, JsonRpc, Result
from wsctl.chains.rpc.node import MAX_RECIPIENTS, TRANSFER_TOPIC, Node, Scanned, Throttled, paid_in
from wsctl.errors import NodeError
from wsctl.money.chain import Head, ScannedTransfer
from wsctl.money.judging import Block, Receipt

_FEW_LOGS = 3000
"""A range of blocks grows only after a step that read most of the blocks asked for, and fewer logs than this."""
_RANGE_SIZES = 100, 10_000
"""The first and the largest size of a range of blocks."""
_UNFILTERED_FOR = 3600
"""Seconds for which a node that has refused the filter by recipient is asked without it."""


class _NoLogs(NodeError):
    """The node gives no logs at all for a block."""


class _Filter(NamedTuple):
    tokens: frozenset[str]
    recipients: Collection[str] = ()
    """Empty for all."""
    witnesses: Sequence[ScannedTransfer] = ()

    def query(self) -> dict[str, object]:
        topics: list[object] = [f"0x{TRANSFER_TOPIC}"]
        if self.recipients:
            recipients = {*self.recipients, *(witness.recipient for witness in self.witnesses)}
            topics += [None, [f"0x{address[2:]:0>64}" for address in sorted(recipients)]]
        return {"address": sorted(self.tokens | {witness.contract for witness in self.witnesses}), "topics": topics}


class LogReader:
    def __init__(self, node: Node, rpc: JsonRpc, head_calls: list[Call], head: Callable[[Sequence[Result]], Head]):
        """`head` reads the results of `head_calls`."""
        self._node, self._rpc, self._head_calls, self._head = node, rpc, head_calls, head
        self._headers, self._range = Headers(rpc), AdaptiveSize(*_RANGE_SIZES)
        self._too_many_recipients, self._refused_at = MAX_RECIPIENTS + 1, 0.0
        self._cached_transfers_in = lru_cache(4)(self._some_transfers_in)
        """For witnesses, since a second reading needs the same ones."""

    def scan(self, first: int, last: int, contracts: Collection[str], recipients: Collection[str] | None) -> Scanned:
        """While the node refuses, or its answer counts for no block, this halves the range. When one block is left, it
        drops the filter by recipient, and at last reads the block's receipts."""
        wanted, refused_count = _Filter(frozenset(contracts), recipients or ()), 0
        is_recent = clock.monotonic() - self._refused_at < _UNFILTERED_FOR
        if len(wanted.recipients) >= self._too_many_recipients and is_recent:
            wanted = wanted._replace(recipients=())
        size = widest = min(last - first + 1, self._range.size)
        while size:
            try:
                scanned = self._read(first, first + size - 1, wanted)
            except TimedOut:
                self._range.refused(size)
                raise
            except NodeRefused:
                if size > 1:
                    self._range.refused(size)
                elif wanted.recipients:  # Some nodes take fewer topics than geth.
                    refused_count, wanted = len(wanted.recipients), wanted._replace(recipients=())
                    continue
                elif not self._headers.may_have_logs(first):
                    raise
            else:
                if scanned.through >= first:
                    if refused_count:
                        self._too_many_recipients, self._refused_at = refused_count, clock.monotonic()
                        self._range = AdaptiveSize(*_RANGE_SIZES)
                    elif size < widest:
                        self._range.size = size
                    elif scanned.through - first >= size // 2 and len(scanned.sightings) < _FEW_LOGS:
                        self._range.accepted()
                    return scanned
            size //= 2
        return self._read_block(first, wanted.tokens)

    def _read(self, first: int, last: int, wanted: _Filter) -> Scanned:
        """As many of these blocks as one answer counts for, which may be none."""
        before = first - 1
        if (oldest := self._headers.first_with_logs(range(max(0, before), last + 1))) == first:
            return self._read_block(first, wanted.tokens)
        if oldest != before:
            return self._read_quiet(first, last if oldest is None else oldest - 1, wanted)
        if (after := self._newest_with_logs(first, last)) is None:
            return self._read_quiet(first, last, wanted)
        if after > first and not wanted.recipients:
            # A busy token's own transfers are witnesses enough.
            scanned = self._enclosed(before, after, wanted)
            if scanned.through >= first:
                return scanned
        if after == first or not (opening := self._witness(before, wanted.tokens)):
            return self._read_block(first, wanted.tokens)
        if not (closing := self._witness(after, wanted.tokens)):
            return Scanned(before, [])
        return self._enclosed(before, after, wanted._replace(witnesses=[opening, closing]))

    def _newest_with_logs(self, first: int, last: int) -> int | None:
        """The block after `last` counts too, if it has been mined."""
        if isinstance(beyond := result_or_error(self._headers.may_have_logs, last + 1), Throttled):
            raise beyond
        return last + 1 if beyond is True else self._headers.first_with_logs(range(last, first - 1, -1))

    def _read_quiet(self, first: int, last: int, wanted: _Filter) -> Scanned:
        """Blocks whose headers rule out any log. The node is asked anyway, since a bridge may pay without using gas."""
        final, transfers = self._ask(first, last, wanted)
        return Scanned(first - 1 if transfers else min(last, final), [])

    def _enclosed(self, before: int, after: int, wanted: _Filter) -> Scanned:
        """The blocks between `before` and the answer's newest transfer, if it has a transfer of `before` too."""
        final, transfers = self._ask(before, after, wanted)
        numbers = {transfer.block_number for transfer in transfers}
        through = min(max(numbers) - 1, final) if before in numbers else before
        return Scanned(through, [transfer for transfer in transfers if before < transfer.block_number <= through])

    def _ask(self, first: int, last: int, wanted: _Filter) -> tuple[int, Sequence[ScannedTransfer]]:
        """Returns the final block of the node that answered, and the transfers."""
        head_results, result = self._rpc.call_after(self._head_calls, _logs_call(first, last, wanted.query()))
        if (final := self._head(head_results).number) < first:
            raise _behind(first)
        if isinstance(result, NodeError):
            raise result
        return final, _transfers_in(bytes(result), first, last, wanted.tokens)

    def _witness(self, number: int, tokens: frozenset[str]) -> ScannedTransfer | None:
        """The transfer of this block that is likely to let the fewest others through a filter."""
        try:
            transfers = self._cached_transfers_in(number, tokens)
        except Throttled:
            raise
        except NodeError:
            return None
        times = Counter(part for transfer in transfers for part in (transfer.contract, transfer.recipient))
        return min(
            transfers,
            key=lambda one: times[one.recipient] + times[one.contract] * (one.contract not in tokens),
            default=None,
        )

    # One block by itself

    def _read_block(self, number: int, tokens: frozenset[str]) -> Scanned:
        """Receipts cost more than logs, but a service does not cut them."""
        [block] = self._node.final_blocks([number])
        if not isinstance(block, Block):
            raise block or _behind(number)
        sample = result_or_error(self._some_transfers_in, number, tokens)
        if isinstance(sample, NodeError):
            # Giving no logs is a fault only if the block's bloom, or else its receipts, show that it has some.
            has_bloom = self._headers.may_have_logs(number) and self._headers.has_shown_a_bloom
            if has_bloom or not isinstance(sample, _NoLogs):
                raise sample
        receipts = self._receipts_in(number) if block.transactions else []
        if isinstance(sample, NodeError):
            if any(receipt.logs for receipt in receipts):
                raise sample
            sample = []
        if {transfer.tx_hash for transfer in sample} & {bare_hash(one.tx_hash) for one in receipts if not one.logs}:
            raise NodeError(f"the node sent a receipt of block {number} without its logs")
        # A bridge's transfer may have a log and no receipt in its block.
        return Scanned(number, [*(Counter(paid_in(receipts, tokens)) | Counter(sample)).elements()])

    def _some_transfers_in(self, number: int, tokens: frozenset[str]) -> list[ScannedTransfer]:
        """A block's transfers, of any token. The node may have left some out."""

        def logs(query: dict[str, object]) -> list[answers.FoundLog]:
            return answers.read_logs(self._rpc.patient_call(_logs_call(number, number, query)), number, number)

        try:
            found = logs({"topics": []})
        except NodeRefused:  # Some services insist on an address.
            if not (found := logs(_Filter(tokens).query())) and self._headers.may_have_logs(number):
                if not (others := [log.contract for receipt in self._receipts_in(number) for log in receipt.logs]):
                    return []
                found = logs({"address": others[:1]})
        if not found:
            raise _NoLogs(f"the node gives no logs for block {number}, which has some: it is pruned, or behind")
        return answers.transfers_in(found, tokens)

    def _receipts_in(self, number: int) -> list[Receipt]:
        try:
            return self._node.receipts_in(number)
        except NodeRefused:
            [block] = self._node.final_blocks([number])
            found = self._node.receipts(sorted(block.transactions)) if isinstance(block, Block) else [block]
        for answer in found:
            if not isinstance(answer, Receipt):
                raise answer or NodeError(f"the node lacks the receipts of block {number}")
        return [receipt for receipt in found if isinstance(receipt, Receipt)]


@lru_cache(1)  # A second reading mostly brings the same bytes.
def _transfers_in(answer: bytes, first: int, last: int, tokens: frozenset[str]) -> Sequence[ScannedTransfer]:
    return answers.transfers_in(answers.read_logs(Raw(answer), first, last), tokens)


def _logs_call(first: int, last: int, query: dict[str, object]) -> Call:
    return "eth_getLogs", [query | {"fromBlock": hex(first), "toBlock": hex(last)}]


def _behind(number: int) -> NodeError:
    return NodeError(f"the node is behind: block {number} is not final there")
