"""What wsctl asks of a node, in terms that are the same for every kind of chain.

Hashes are normalised by `bare_hash`, and addresses by `plain`. Amounts are decimal strings of the smallest unit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from wsctl.addresses import bare_hash
from wsctl.chains.rpc.pace import Pace
from wsctl.errors import NodeError
from wsctl.money.chain import Head, ScannedTransfer
from wsctl.money.judging import Block, Receipt

TRANSFER_TOPIC = "ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
"""The Keccak-256 of `Transfer(address,address,uint256)`."""
Trace = Callable[[str], None]
MAX_RECIPIENTS = 998
"""The most addresses that a node is asked to filter by. geth takes 1,000, and a scan adds two strangers' to ours."""


class WrongChain(NodeError):
    code = "wrong_chain"


class Throttled(NodeError):
    """The service's allowance is spent for the moment. This says nothing about the size of the request."""


class NoFinality(NodeError):
    """The node does not know the tag `finalized`."""


class Scanned(NamedTuple):
    through: int
    """The node is shown to have the logs of every block up to this one."""
    sightings: list[ScannedTransfer]


class CallNames(NamedTuple):
    """What a service's documents call the requests for a receipt, for a block's receipts, and for a scan."""

    receipt: str
    receipts_in_block: str
    scan: str


def paid_in(receipts: Iterable[Receipt], contracts: Collection[str]) -> list[ScannedTransfer]:
    return [
        ScannedTransfer(bare_hash(receipt.tx_hash), receipt.block_number, log.contract, log.recipient, log.amount_raw)
        for receipt in receipts
        for log in receipt.logs
        if receipt.succeeded and log.contract in contracts and log.amount_raw
    ]


def is_transfer(topics: Sequence[str]) -> bool:
    """ERC-721's Transfer has the same first topic, and four in all."""
    return len(topics) == 3 and topics[0][-64:].lower() == TRANSFER_TOPIC


def amount_in(data: str) -> str | None:
    digits = data.removeprefix("0x")
    return str(int(digits, 16)) if len(digits) == 64 else None


def decimals_in(returned: str) -> int | None:
    """An address with no contract returns nothing."""
    number = amount_in(returned)
    return int(number) if number and int(number) < 256 else None


class Node(ABC):
    """Not thread-safe. If one item of a list fails, its error is returned in that item's place."""

    call_names: CallNames
    needs_second_reading = True
    """True if a scan's answer can silently miss a payment, so that every block must be scanned twice."""

    def __init__(self, chain_id: int, pace: Pace) -> None:
        self._chain_id, self.pace = chain_id, pace

    @abstractmethod
    def head(self) -> Head:
        """Raises WrongChain if the node is on another chain."""

    @abstractmethod
    def receipts(self, hashes: Sequence[str]) -> list[Receipt | NodeError | None]:
        """None means only that the node has no receipt, and not that the chain lacks the transaction."""

    @abstractmethod
    def final_blocks(self, numbers: Sequence[int]) -> list[Block | NodeError | None]:
        """None means that the block is not final yet."""

    @abstractmethod
    def receipts_in(self, number: int) -> list[Receipt]:
        """All the receipts of a block, which must not be empty. This works even if the node cannot find them by
        hash."""

    @abstractmethod
    def scan(self, first: int, last: int, contracts: Collection[str], recipients: Collection[str] | None) -> Scanned:
        """Reads these tokens' transfers from block `first`. One call may stop before `last`.

        `recipients` lets the node send less. Transfers to others may come too.
        """

    @abstractmethod
    def decimals(self, contract: str) -> int | None:
        """What the token's own `decimals()` returns. None if it has no such function."""

    @abstractmethod
    def close(self) -> None: ...

    def _check_chain_id(self, found: int) -> None:
        if found != self._chain_id:
            raise WrongChain(f"the node is on another chain: its chain id is {found}, and not {self._chain_id}")
