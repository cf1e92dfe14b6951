"""A TRON node, through the HTTP API under /walletsolidity, which serves only solidified blocks."""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from math import inf
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct, field, json

from wsctl import clock
from wsctl.addresses import tron_address
from wsctl.chains.rpc.client import NodeClient, NodeRefused, decoded, result_or_error
from wsctl.chains.rpc.node import CallNames, Node, Scanned, Throttled, amount_in, decimals_in, is_transfer, paid_in
from wsctl.errors import NodeError
from wsctl.money.chain import Head
from wsctl.money.judging import Block, Receipt, TokenLog
from wsctl.urls import is_loopback

T = TypeVar("T")
K = TypeVar("K")
_Number = Annotated[int, Meta(ge=0, le=2**60)]
_Word = Annotated[str, Meta(pattern=r"\A[0-9a-fA-F]{64}\Z")]

THROTTLING = (403, 429, 503)
"""TronGrid's statuses for too many requests."""
_INTERVAL = 0.25
"""Seconds between requests. Three profiles that share a key then stay under TronGrid's 15 a second."""
_ID_TRUSTED_FOR = 3600
_BLOCKS_IN_A_STEP = 20


class _Log(Struct, gc=False):
    address: Annotated[str, Meta(pattern=r"\A(41)?[0-9a-fA-F]{40}\Z")]
    topics: list[_Word] = []
    data: Annotated[str, Meta(pattern=r"\A[0-9a-fA-F]*\Z")] = ""


class _Resources(Struct, gc=False):
    result: str | None = None


class _Info(Struct, rename="camel", gc=False):
    """A transaction's receipt. `contractResult` is not read, since it is all zeros even for a successful USDT
    transfer."""

    id: _Word
    block_number: _Number
    receipt: _Resources
    result: str | None = None
    log: list[_Log] = []


class _HeaderData(Struct, gc=False):
    """The node leaves out what is zero, such as the number of the genesis block."""

    number: _Number = 0
    timestamp: _Number = 0


class _Header(Struct, gc=False):
    raw_data: _HeaderData


class _Transaction(Struct, gc=False):
    id: _Word = field(name="txID")


class _Block(Struct, gc=False):
    id: _Word = field(name="blockID")
    block_header: _Header
    transactions: list[_Transaction] = []


class _Call(Struct):
    constant_result: list[Annotated[str, Meta(pattern=r"\A[0-9a-fA-F]*\Z")]] = []


class _Failure(Struct):
    error: Any = field(name="Error")


_INFO, _INFOS, _BLOCK = json.Decoder(_Info), json.Decoder(list[_Info]), json.Decoder(_Block)
_CALL, _FAILURE = json.Decoder(_Call), json.Decoder(_Failure)


def least_interval(url: str) -> float:
    """The least seconds between requests. TronGrid bans a key for 30 s when it is too fast, so the limit cannot be
    learned from refusals. A node on this machine gets no limit."""
    return 0 if is_loopback(url) else _INTERVAL


class TronNode(Node):
    call_names = CallNames("gettransactioninfobyid", "gettransactioninfobyblocknum", "gettransactioninfobyblocknum")
    needs_second_reading = False  # Each block is asked for alone, and an empty answer is tested against the block.

    def __init__(self, client: NodeClient, chain_id: int) -> None:
        super().__init__(chain_id, client.pace)
        self._client, self._identified_at, self._solid = client, -inf, 0

    def head(self) -> Head:
        """A TRON chain's id is the last four bytes of its genesis block's hash."""
        if clock.monotonic() - self._identified_at > _ID_TRUSTED_FOR:
            self._check_chain_id(int(self._block(0).hash[-8:], 16))
            self._identified_at = clock.monotonic()
        if (header := self._ask("getblock", {"detail": False}, read_block)) is None:
            raise NodeError("the node names no solidified block")
        self._solid = header.number
        return Head(header.number, header.time)

    def receipts(self, hashes: Sequence[str]) -> list[Receipt | NodeError | None]:
        def receipt(tx_hash: str) -> Receipt | None:
            found = self._ask("gettransactioninfobyid", {"value": tx_hash}, read_receipt)
            if found and found.tx_hash != tx_hash:
                raise NodeError("the node sent the receipt of another transaction")
            return found

        return _each(receipt, hashes)

    def final_blocks(self, numbers: Sequence[int]) -> list[Block | NodeError | None]:
        if not numbers:
            return []
        if isinstance(solid := result_or_error(self._solid_towards, max(numbers)), NodeError):
            return [solid] * len(numbers)
        return _each(lambda number: self._block(number) if number <= solid else None, numbers)

    def receipts_in(self, number: int) -> list[Receipt]:
        receipts = self._ask("gettransactioninfobyblocknum", {"num": number}, _read_receipts) or []
        # An empty block and a missing one get the same answer, so the block itself must show that it is empty.
        if not receipts and self._block(number).transactions:
            raise NodeError(f"the node has no receipts for block {number}")
        if any(receipt.block_number != number for receipt in receipts):
            raise NodeError("the node sent the receipts of another block")
        return receipts

    def scan(self, first: int, last: int, contracts: Collection[str], recipients: Collection[str] | None) -> Scanned:
        scanned, last = Scanned(first - 1, []), min(last, first + _BLOCKS_IN_A_STEP - 1, self._solid_towards(last))
        try:
            if last < first:
                raise NodeError(f"the node is behind: block {first} is not solidified there")
            for number in range(first, last + 1):
                scanned = Scanned(number, scanned.sightings + paid_in(self.receipts_in(number), contracts))
        except NodeError:
            if scanned.through < first:
                raise
        return scanned

    def decimals(self, contract: str) -> int | None:
        call = {"owner_address": contract, "contract_address": contract, "function_selector": "decimals()"}
        returned = self._ask("triggerconstantcontract", call | {"visible": True}, _read_returned)
        return decimals_in(returned[0]) if returned else None

    def close(self) -> None:
        self._client.close()

    def _solid_towards(self, number: int) -> int:
        """The newest solidified block. It is asked for only if the last one seen is before `number`."""
        return self._solid if 0 < number <= self._solid else self.head().number

    def _block(self, number: int) -> Block:
        block = self._ask("getblockbynum", {"num": number}, read_block)
        if block is None or block.number != number:
            raise NodeError(f"the node lacks block {number}")
        return block

    def _ask(self, method: str, content: object, read: Callable[[bytes], T]) -> T | None:
        """Returns None for `{}`, which means that the node does not have it."""
        body = self._client.post(method, content, f"/walletsolidity/{method}").strip()
        self.pace.answered(1)
        if b'"Error"' in body[:32]:
            error = decoded(body, _FAILURE, "JSON").error
            raise NodeRefused(f"the node answers an error: {self._client.access.quote(str(error))}")
        if body[:1] not in b"{[":  # A lite node refuses in plain text.
            raise NodeRefused(f"the node answers: {self._client.access.quote(body.decode(errors='replace'))}")
        return None if body == b"{}" else read(body)


def read_receipt(body: bytes) -> Receipt:
    return _receipt(decoded(body, _INFO, "a receipt"))


def _read_receipts(body: bytes) -> list[Receipt]:
    return [_receipt(info) for info in decoded(body, _INFOS, "a list of receipts")]


def _read_returned(body: bytes) -> list[str]:
    return decoded(body, _CALL, "a contract's answer").constant_result


def read_block(body: bytes) -> Block:
    found = decoded(body, _BLOCK, "a block")
    header, transactions = found.block_header.raw_data, {transaction.id.lower() for transaction in found.transactions}
    return Block(header.number, found.id.lower(), header.timestamp // 1000, transactions)


def _receipt(info: _Info) -> Receipt:
    """A payment of TRX runs no contract, and has neither a result nor a log."""
    if info.log and info.receipt.result is None:
        raise NodeError("the node sent a receipt without its result")
    logs = []
    for position, log in enumerate(info.log):
        if is_transfer(log.topics):
            contract, sender, recipient = map(_address_in, (log.address, *log.topics[1:]))
            logs.append(TokenLog(position, position, contract, sender, recipient, amount_in(log.data)))
    succeeded = info.result != "FAILED" and info.receipt.result in ("SUCCESS", None)
    return Receipt(info.id.lower(), info.block_number, None, succeeded, logs)


@lru_cache(maxsize=1024)
def _address_in(digits: str) -> str:
    return tron_address(bytes.fromhex(digits[-40:]))


def _each(ask: Callable[[K], T], keys: Sequence[K]) -> list[T | NodeError]:
    """Stops asking once it is throttled, or after three failures in a row. The remaining keys get the last error."""
    results: list[T | NodeError] = []
    for key in keys:
        has_given_up = len(results) >= 3 and all(isinstance(result, NodeError) for result in results[-3:])
        has_given_up = has_given_up or any(isinstance(result, Throttled) for result in results[-1:])
        results.append(results[-1] if has_given_up else result_or_error(ask, key))
    return results
