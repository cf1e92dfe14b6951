"""Which blocks may have logs, by their headers. A header stays when a node prunes the logs."""

from collections.abc import Iterator, Sequence

from wsctl.batches import batched
from wsctl.chains.rpc import evm_answers as answers
from wsctl.chains.rpc.client import result_or_error
from wsctl.chains.rpc.json_rpc import Call, JsonRpc
from wsctl.chains.rpc.node import Throttled
from wsctl.errors import NodeError

_FEE_HISTORY_BLOCKS = 1024


class Headers:
    """A block with an empty bloom, or one that used no gas, has no logs. But some chains leave those fields at zero in
    every block, so a zero counts only once the node has shown another value."""

    def __init__(self, rpc: JsonRpc) -> None:
        self._rpc = rpc
        self.has_shown_a_bloom = self._has_shown_gas = False

    def may_have_logs(self, number: int) -> bool:
        return self.first_with_logs(range(number, number + 1)) is not None

    def first_with_logs(self, numbers: range) -> int | None:
        """The first of these blocks that may have logs. On a busy chain, that is the very first."""
        for some in self._candidates(numbers):
            calls: list[Call] = [("eth_getBlockByNumber", [hex(number), False]) for number in some]
            for number, call, result in zip(some, calls, self._rpc.results(calls), strict=True):
                answer = self._rpc.patient_call(call) if isinstance(result, Throttled) else result
                has_bloom, has_transactions = answers.signs_of_logs(answer, number)
                self.has_shown_a_bloom |= has_bloom
                if has_bloom or (has_transactions and not self.has_shown_a_bloom):
                    return number
        return None

    def _candidates(self, numbers: range) -> Iterator[Sequence[int]]:
        """Yields, in groups, the blocks whose headers are worth fetching. One `eth_feeHistory` call shows which of a
        thousand blocks used no gas."""
        yield numbers[:1]
        for start in range(1, len(numbers), _FEE_HISTORY_BLOCKS):
            part = numbers[start : start + _FEE_HISTORY_BLOCKS]
            call = "eth_feeHistory", [hex(len(part)), hex(max(part)), []]
            busy = result_or_error(answers.busy_blocks, self._rpc.patient_call(call), min(part), len(part))
            left: Sequence[int] = part
            if not isinstance(busy, NodeError) and (busy or self._has_shown_gas):
                self._has_shown_gas, left = True, [number for number in part if number in busy]
            yield left[:1]
            yield from batched(left[1:], 50)
