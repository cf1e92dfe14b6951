"""A node of Ethereum, BSC or any other EVM chain, through its JSON-RPC.

One URL may stand for many nodes, of which some are behind. So each batch that reads blocks also asks for the chain id
and the newest final block, and its results count only up to that block.
"""

from collections.abc import Collection, Sequence

from wsctl.chains.rpc.client import NodeClient, NodeRefused, decoded, result_or_error
from wsctl.chains.rpc.evm_answers import CHAIN_ID, HEADER, RETURNED, read_block, read_receipt, read_receipts
from wsctl.chains.rpc.evm_logs import LogReader
from wsctl.chains.rpc.json_rpc import Call, JsonRpc, Result
from wsctl.chains.rpc.node import CallNames, Node, NoFinality, Scanned, decimals_in
from wsctl.errors import NodeError
from wsctl.money.chain import Head
from wsctl.money.judging import Block, Receipt

_DECIMALS = "0x313ce567"
"""The selector of `decimals()`."""


class EvmNode(Node):
    call_names = CallNames("eth_getTransactionReceipt", "eth_getBlockReceipts", "eth_getLogs")

    def __init__(self, client: NodeClient, chain_id: int, confirmations: int | None) -> None:
        super().__init__(chain_id, client.pace)
        self._rpc = JsonRpc(client)
        self._depth = confirmations or 0
        tag = "finalized" if confirmations is None else "latest"
        self._head_calls: list[Call] = [("eth_chainId", []), ("eth_getBlockByNumber", [tag, False])]
        self._logs = LogReader(self, self._rpc, self._head_calls, self._head)

    def head(self) -> Head:
        return self._head(self._rpc.results(self._head_calls))

    def receipts(self, hashes: Sequence[str]) -> list[Receipt | NodeError | None]:
        results = self._rpc.results([("eth_getTransactionReceipt", [f"0x{name}"]) for name in hashes])
        return [result_or_error(read_receipt, result, name) for name, result in zip(hashes, results, strict=True)]

    def final_blocks(self, numbers: Sequence[int]) -> list[Block | NodeError | None]:
        calls: list[Call] = [("eth_getBlockByNumber", [hex(number), False]) for number in numbers]
        blocks: list[Block | NodeError | None] = []
        for head_results, results in self._rpc.batches(calls, lead=self._head_calls):
            if isinstance(head := result_or_error(self._head, head_results), NodeError):
                blocks += [head] * len(results)
                continue
            for result, number in zip(results, numbers[len(blocks) :], strict=False):
                blocks.append(result_or_error(read_block, result, number) if number <= head.number else None)
        return blocks

    def receipts_in(self, number: int) -> list[Receipt]:
        return read_receipts(self._rpc.patient_call(("eth_getBlockReceipts", [hex(number)])), number)

    def scan(self, first: int, last: int, contracts: Collection[str], recipients: Collection[str] | None) -> Scanned:
        return self._logs.scan(first, last, contracts, recipients)

    def decimals(self, contract: str) -> int | None:
        [result] = self._rpc.call_batch([("eth_call", [{"to": contract, "data": _DECIMALS}, "latest"])])
        if isinstance(result, NodeRefused):
            return None
        return decimals_in(decoded(result, RETURNED, "a contract's answer"))

    def close(self) -> None:
        self._rpc.client.close()

    def _head(self, results: Sequence[Result]) -> Head:
        chain_id, block = results
        self._check_chain_id(int(decoded(chain_id, CHAIN_ID, "a chain id"), 16))
        if isinstance(block, NodeRefused) or (header := decoded(block, HEADER, "a block")) is None:
            raise NoFinality(block.problem if isinstance(block, NodeRefused) else "the node names no final block")
        return Head(max(0, int(header.number, 16) - self._depth), int(header.timestamp, 16))
