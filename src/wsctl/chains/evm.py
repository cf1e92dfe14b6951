"""A node of Ethereum, BSC or any other EVM chain, through its JSON-RPC.

One URL may stand for many nodes, of which some are behind. So each batch that reads blocks also asks for the chain id
and the newest final block, and its results count only up to that block.
"""

from collections.abc import Collection, Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct, json

from wsctl.chains.client import NodeClient, NodeRefused, TimedOut, decoded, result_or_error
from wsctl.chains.json_rpc import AdaptiveSize, BatchRefused, Call, JsonRpc, Result
from wsctl.chains.node import (
    MAX_RECIPIENTS,
    TRANSFER_TOPIC,
    Head,
    Node,
    NoFinality,
    Scanned,
    ScannedTransfer,
    amount_in,
    decimals_in,
    is_transfer,
)
from wsctl.errors import NodeError
from wsctl.money.judging import Block, Receipt, TokenLog

_Number = Annotated[str, Meta(pattern=r"\A0x[0-9a-fA-F]{1,15}\Z")]
_Address = Annotated[str, Meta(pattern=r"\A0x[0-9a-fA-F]{40}\Z")]
_Word = Annotated[str, Meta(pattern=r"\A0x[0-9a-fA-F]{64}\Z")]
_Data = Annotated[str, Meta(pattern=r"\A0x[0-9a-fA-F]*\Z")]

_FEW_LOGS = 3000
"""A range of blocks grows only while it brings fewer logs than this."""
_RANGE_SIZES = 100, 10_000
"""The first and the largest size of a range of blocks."""
_BLOCKS_BY_HASH = 10
_DECIMALS = "0x313ce567"
"""The selector of `decimals()`."""


class _Log(Struct, rename="camel", gc=False, kw_only=True):
    address: _Address
    topics: list[_Word]
    data: _Data
    removed: bool | None = False


class _ReceiptLog(_Log):
    log_index: _Number


class _FoundLog(_Log):
    block_number: _Number
    transaction_hash: _Word


class _Receipt(Struct, rename="camel", gc=False):
    transaction_hash: _Word
    block_number: _Number
    block_hash: _Word
    status: Literal["0x0", "0x1", "0x00", "0x01"]
    logs: list[_ReceiptLog]
    logs_bloom: str | None = None


class _Header(Struct, rename="camel", gc=False):
    number: _Number
    timestamp: _Number


class _Block(_Header):
    hash: _Word
    transactions: list[_Word]
    gas_used: str | None = None


_CHAIN_ID = json.Decoder(_Number)
_RETURNED = json.Decoder(_Data)
_HEADER = json.Decoder(_Header | None)
_BLOCK = json.Decoder(_Block | None)
_RECEIPT = json.Decoder(_Receipt | None)
_LOGS = json.Decoder(list[_FoundLog])


class EvmNode(Node):
    def __init__(self, client: NodeClient, chain_id: int, confirmations: int | None) -> None:
        super().__init__(chain_id)
        self._rpc = JsonRpc(client)
        self._range, self._too_many_recipients = AdaptiveSize(*_RANGE_SIZES), MAX_RECIPIENTS + 1
        self._depth = confirmations or 0
        tag = "finalized" if confirmations is None else "latest"
        self._head_calls: list[Call] = [("eth_chainId", []), ("eth_getBlockByNumber", [tag, False])]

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

    def scan(self, first: int, last: int, contracts: Collection[str], recipients: Collection[str] | None) -> Scanned:
        """When the node refuses, this halves the range, and then drops the filter by recipient."""
        small_batch = [*self._head_calls, self._head_calls[0]]
        if recipients and len(recipients) >= self._too_many_recipients:
            recipients = None
        refused_count = 0
        while self._rpc.batch.size >= len(small_batch):
            through = min(last, first + self._range.size - 1)
            try:
                scanned = self._scan_range(first, through, _log_filter(contracts, recipients))
                if refused_count:
                    self._too_many_recipients, self._range = refused_count, AdaptiveSize(*_RANGE_SIZES)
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
        return self._scan_by_hash(first, min(last, first + _BLOCKS_BY_HASH - 1), _log_filter(contracts, recipients))

    def decimals(self, contract: str) -> int | None:
        [result] = self._rpc.call_batch([("eth_call", [{"to": contract, "data": _DECIMALS}, "latest"])])
        if isinstance(result, NodeRefused):
            return None
        return decimals_in(decoded(result, _RETURNED, "a contract's answer"))

    def close(self) -> None:
        self._rpc.client.close()

    def _scan_range(self, first: int, last: int, wanted: dict[str, object]) -> Scanned:
        """A node may silently clip a range to its own head, so the range counts only up to that."""
        call = "eth_getLogs", [wanted | {"fromBlock": hex(first), "toBlock": hex(last)}]
        *head_results, result = self._rpc.call_batch([*self._head_calls, call])
        if (final := self._head(head_results).number) < first:
            raise _behind(first)
        sightings = read_logs(result, first, last)
        if len(sightings) < _FEW_LOGS:
            self._range.accepted()
        return Scanned(min(last, final), [sighting for sighting in sightings if sighting.block_number <= final])

    def _scan_by_hash(self, first: int, last: int, wanted: dict[str, object]) -> Scanned:
        """For a node without batches. Asking by hash is safe, since a node that lacks the block refuses."""
        scanned = Scanned(first - 1, [])
        try:
            for block in self.final_blocks(range(first, last + 1)):
                if not isinstance(block, Block):
                    raise block or _behind(scanned.through + 1)
                [result] = self._rpc.call_batch([("eth_getLogs", [wanted | {"blockHash": f"0x{block.hash}"}])])
                scanned = Scanned(block.number, scanned.sightings + read_logs(result, block.number, block.number))
        except NodeError:
            if scanned.through < first:
                raise
        return scanned

    def _head(self, results: Sequence[Result]) -> Head:
        chain_id, block = results
        self._check_chain_id(int(decoded(chain_id, _CHAIN_ID, "a chain id"), 16))
        if isinstance(block, NodeRefused) or (header := decoded(block, _HEADER, "a block")) is None:
            raise NoFinality(block.problem if isinstance(block, NodeRefused) else "the node names no final block")
        self.last_head = Head(max(0, int(header.number, 16) - self._depth), int(header.timestamp, 16))
        return self.last_head


def read_receipt(result: Result, tx_hash: str) -> Receipt | None:
    if (found := decoded(result, _RECEIPT, "a receipt")) is None:
        return None
    if found.transaction_hash[2:].lower() != tx_hash:
        raise NodeError("the node sent the receipt of another transaction")
    if not found.logs and (found.logs_bloom or "").strip("0x"):
        raise NodeError("the node sent a receipt without its logs")
    logs = []
    for position, log in enumerate(found.logs):
        if log.removed:
            raise NodeError("the node marks its logs as undone by a reorg")
        if is_transfer(log.topics):
            parties = _address_in(log.topics[1]), _address_in(log.topics[2])
            logs.append(TokenLog(position, int(log.log_index, 16), log.address.lower(), *parties, amount_in(log.data)))
    succeeded = found.status.endswith("1")
    return Receipt(f"0x{tx_hash}", int(found.block_number, 16), found.block_hash[2:].lower(), succeeded, logs)


def read_block(result: Result, number: int) -> Block:
    found = decoded(result, _BLOCK, "a block")
    if found is None or int(found.number, 16) != number:
        raise NodeError(f"the node lacks block {number}")
    if not found.transactions and (found.gas_used or "").strip("0x"):
        raise NodeError(f"the node sent block {number} without its transactions")
    transactions = {name[2:].lower() for name in found.transactions}
    return Block(number, found.hash[2:].lower(), int(found.timestamp, 16), transactions)


def read_logs(result: Result, first: int, last: int) -> list[ScannedTransfer]:
    sightings = []
    for log in decoded(result, _LOGS, "a list of logs"):
        if log.removed or not first <= (number := int(log.block_number, 16)) <= last:
            raise NodeError("the node sent logs from outside the final blocks that it was asked for")
        if is_transfer(log.topics):
            if (amount := amount_in(log.data)) is None:
                raise NodeError("the node sent a transfer without an amount")
            tx_hash, recipient = log.transaction_hash[2:].lower(), _address_in(log.topics[2])
            sightings.append(ScannedTransfer(tx_hash, number, log.address.lower(), recipient, amount))
    return sightings


def _address_in(topic: str) -> str:
    return f"0x{topic[-40:].lower()}"


def _log_filter(contracts: Collection[str], recipients: Collection[str] | None) -> dict[str, object]:
    by_recipient = [None, [f"0x{address[2:]:0>64}" for address in recipients]] if recipients else []
    return {"address": sorted(contracts), "topics": [f"0x{TRANSFER_TOPIC}", *by_recipient]}


def _behind(number: int) -> NodeError:
    return NodeError(f"the node is behind: block {number} is not final there")
