"""A chain's nodes, used as one. If a node fails, lacks the data or throttles us, the next is asked."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from wsctl import clock
from wsctl.chains.rpc.client import result_or_error
from wsctl.chains.rpc.node import Node, Scanned, Throttled
from wsctl.errors import NodeError
from wsctl.money.chain import Head
from wsctl.money.judging import Block, Receipt

K = TypeVar("K")
T = TypeVar("T")

_AVOIDED_FOR = 60
"""Seconds for which a node that has failed is asked last, since each try may cost a timeout."""
_SLOW, _SLOW_FOR = 2, 1800
"""`head` asks the nodes in turn while deposits wait. So it leaves out, for `_SLOW_FOR` seconds, a node that took over
`_SLOW` seconds to answer."""


class NodeGroup:
    """Its methods are those of `Node`. It waits out throttling for as long as `patience` seconds bring no answer."""

    def __init__(self, nodes: Sequence[Node], patience: float) -> None:
        self.nodes, self._patience = nodes, patience
        self._scan_order, self._failed_at = [*nodes], dict[Node, float]()
        self._slow_until: dict[Node, float] = {}
        self.needs_second_reading = nodes[0].needs_second_reading

    def head(self) -> Head:
        """The newest final block of any node. One node's answer is not enough, since a node that lags gives no
        error."""
        heads = []
        for node in self.nodes:
            began = clock.monotonic()
            if len(self.nodes) > 1 and not any(self._reluctance(node)) and began >= self._slow_until.get(node, began):
                if isinstance(answer := result_or_error(node.head), Head):
                    heads.append(answer)
                elif not isinstance(answer, Throttled):
                    self._failed_at[node] = clock.monotonic()
                if clock.monotonic() - began > _SLOW:
                    self._slow_until[node] = began + _SLOW_FOR
        return max(heads) if heads else self._one(lambda node: node.head(), self.nodes)

    def receipts(self, hashes: Sequence[str]) -> list[Receipt | NodeError | None]:
        return self._each(lambda node, some: node.receipts(some), hashes, self.nodes)

    def final_blocks(self, numbers: Sequence[int]) -> list[Block | NodeError | None]:
        return self._each(lambda node, some: node.final_blocks(some), numbers, self.nodes)

    def receipts_in(self, number: int) -> list[Receipt]:
        return self._one(lambda node: node.receipts_in(number), self.nodes)

    def decimals(self, contract: str) -> int | None:
        return self._one(lambda node: [node.decimals(contract)], self.nodes)[0]

    def scan(self, first: int, last: int, contracts: Collection[str], recipients: Collection[str] | None) -> Scanned:
        return self._one(lambda node: node.scan(first, last, contracts, recipients), self._scan_order)

    def scan_with_another(self) -> None:
        """From now on, scans go first to the next node."""
        self._scan_order.append(self._scan_order.pop(0))

    def close(self) -> None:
        for node in self.nodes:
            node.close()

    def _one(self, ask: Callable[[Node], T], nodes: Sequence[Node]) -> T:
        def ask_once(node: Node, _: object) -> list[T | NodeError]:
            return [result_or_error(lambda: ask(node))]

        [answer] = self._each(ask_once, [None], nodes)
        if isinstance(answer, NodeError):
            raise answer
        assert answer is not None
        return answer

    def _each(
        self, ask: Callable[[Node, list[K]], Sequence[T | NodeError | None]], keys: Sequence[K], nodes: Sequence[Node]
    ) -> list[T | NodeError | None]:
        """An answer is kept once it has come, and only the keys that still lack one are asked for again."""
        results: dict[K, T | NodeError | None] = {}
        todo, deadline = {node: [*keys] for node in nodes if keys}, clock.monotonic() + self._patience
        while todo:
            if not (in_time := [node for node in todo if node.pace.rest <= max(0, deadline - clock.monotonic())]):
                return [results.get(key, Throttled("the node is throttling us")) for key in keys]
            node = min(in_time, key=self._reluctance)
            answers = dict(zip(todo[node], ask(node, todo[node]), strict=True))
            for key, answer in answers.items():
                if key not in results or isinstance(results[key], Throttled) or not isinstance(answer, NodeError):
                    results[key] = answer
            todo[node] = [key for key, answer in answers.items() if isinstance(answer, Throttled)]
            if len(todo[node]) < len(answers):
                deadline = clock.monotonic() + self._patience
            if not todo[node] and all(isinstance(answer, NodeError) for answer in answers.values()):
                self._failed_at[node] = clock.monotonic()
            lacking = {key for key in keys if isinstance(results.get(key), NodeError | None)}
            todo = {other: left for other, some in todo.items() if (left := [key for key in some if key in lacking])}
        return [results[key] for key in keys]

    def _reluctance(self, node: Node) -> tuple[bool, float]:
        has_failed = node in self._failed_at and clock.monotonic() - self._failed_at[node] < _AVOIDED_FOR
        return has_failed, node.pace.rest
