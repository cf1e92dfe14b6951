"""Reading an EVM node's answers. One of the wrong shape is a NodeError, and never evidence."""

from collections.abc import Collection, Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct, json

from wsctl.chains.rpc.client import decoded
from wsctl.chains.rpc.json_rpc import Result
from wsctl.chains.rpc.node import amount_in, is_transfer
from wsctl.errors import NodeError
from wsctl.money.chain import ScannedTransfer
from wsctl.money.judging import Block, Receipt, TokenLog

_Number = Annotated[str, Meta(pattern=r"\A0x[0-9a-fA-F]{1,15}\Z")]
_Data = Annotated[str, Meta(pattern=r"\A0x[0-9a-fA-F]*\Z")]
# A pattern for each of these would take half of a scan's time, so `_require_hex` checks an answer's digits at once.
_Address = Annotated[str, Meta(min_length=42, max_length=42)]
_Word = Annotated[str, Meta(min_length=66, max_length=66)]
_HEX_DIGITS = b"0123456789abcdefABCDEF"


class _Log(Struct, rename="camel", gc=False, kw_only=True):
    address: _Address
    topics: list[_Word]
    data: str
    removed: bool | None = False


class _ReceiptLog(_Log):
    log_index: _Number


class FoundLog(_Log):
    block_number: Annotated[str, Meta(min_length=3, max_length=17)]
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
    logs_bloom: str | None = None


class _FeeHistory(Struct, rename="camel"):
    oldest_block: _Number
    gas_used_ratio: list[float]


CHAIN_ID = json.Decoder(_Number)
RETURNED = json.Decoder(_Data)
HEADER = json.Decoder(_Header | None)
_BLOCK = json.Decoder(_Block | None)
_RECEIPT = json.Decoder(_Receipt | None)
_RECEIPTS = json.Decoder(list[_Receipt] | None)
_FEE_HISTORY = json.Decoder(_FeeHistory)
_LOGS = json.Decoder(list[FoundLog])


def read_receipt(result: Result, tx_hash: str) -> Receipt | None:
    if (found := decoded(result, _RECEIPT, "a receipt")) is None:
        return None
    if found.transaction_hash[2:].lower() != tx_hash:
        raise NodeError("the node sent the receipt of another transaction")
    return _receipt(found)


def read_receipts(result: Result, number: int) -> list[Receipt]:
    found = decoded(result, _RECEIPTS, "a list of receipts")
    if not found or any(int(receipt.block_number, 16) != number for receipt in found):
        raise NodeError(f"the node has no receipts for block {number}")
    return [*map(_receipt, found)]


def _receipt(found: _Receipt) -> Receipt:
    _require_hex([found.transaction_hash, found.block_hash, *_hex_in(found.logs)], "a receipt")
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
    return Receipt(
        found.transaction_hash.lower(), int(found.block_number, 16), found.block_hash[2:].lower(), succeeded, logs
    )


def read_block(result: Result, number: int) -> Block:
    found = _block(result, number)
    if not found.transactions and (found.gas_used or "").strip("0x"):
        raise NodeError(f"the node sent block {number} without its transactions")
    _require_hex([found.hash, *found.transactions], "a block")
    transactions = {name[2:].lower() for name in found.transactions}
    return Block(number, found.hash[2:].lower(), int(found.timestamp, 16), transactions)


def signs_of_logs(result: Result, number: int) -> tuple[bool, bool]:
    """Whether the block's bloom has a bit set, and whether the block has a transaction."""
    found = _block(result, number)
    return bool((found.logs_bloom or "").strip("0x")), bool(found.transactions)


def _block(result: Result, number: int) -> _Block:
    found = decoded(result, _BLOCK, "a block")
    if found is None or int(found.number, 16) != number:
        raise NodeError(f"the node lacks block {number}")
    return found


def busy_blocks(result: Result, first: int, count: int) -> set[int]:
    """The blocks that used any gas."""
    found = decoded(result, _FEE_HISTORY, "a history of fees")
    if (int(found.oldest_block, 16), len(found.gas_used_ratio)) != (first, count):
        raise NodeError("the node sent the fees of other blocks")
    return {number for number, ratio in enumerate(found.gas_used_ratio, first) if ratio}


def read_logs(result: Result, first: int, last: int) -> list[FoundLog]:
    logs = decoded(result, _LOGS, "a list of logs")
    numbers = {log.block_number for log in logs}
    _require_hex([*numbers, *(log.transaction_hash for log in logs), *_hex_in(logs)], "a list of logs")
    if any(log.removed for log in logs) or not all(first <= int(number, 16) <= last for number in numbers):
        raise NodeError("the node sent logs from outside the final blocks that it was asked for")
    return logs


def transfers_in(logs: Sequence[FoundLog], tokens: Collection[str]) -> list[ScannedTransfer]:
    """Anyone's contract can log a `Transfer` with no amount. For one of `tokens`, that is the node's fault."""
    transfers = []
    for log in logs:
        if is_transfer(log.topics):
            contract, number = log.address.lower(), int(log.block_number, 16)
            if (amount := amount_in(log.data)) is not None:
                tx_hash, recipient = log.transaction_hash[2:].lower(), _address_in(log.topics[2])
                transfers.append(ScannedTransfer(tx_hash, number, contract, recipient, amount))
            elif contract in tokens:
                raise NodeError("the node sent a transfer without an amount")
    return transfers


def _address_in(topic: str) -> str:
    return f"0x{topic[-40:].lower()}"


def _hex_in(logs: Sequence[_Log]) -> list[str]:
    return [text for log in logs for text in (log.address, log.data, *log.topics)]


def _require_hex(texts: list[str], what: str) -> None:
    """Each text must be 0x and hex digits. Joined by spaces and rid of their digits, they leave only " x" each."""
    joined = " ".join(["", *texts]).encode()
    if joined.translate(None, _HEX_DIGITS) != b" x" * len(texts) or joined.count(b" 0x") != len(texts):
        raise NodeError(f"the node's answer is not {what}")
