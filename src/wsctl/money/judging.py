"""Judging a claimed payment against what a node has shown. It is the same for every kind of chain.

A payment is verified by a log of the asset's contract that pays the address the exact amount, in a transaction that
succeeded, in a block that is final. It is contradicted only on evidence: a final receipt without such a log, or a final
block at the claimed height that has another hash or lacks the transaction. Anything less leaves it waiting.
"""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from wsctl.errors import NodeError
from wsctl.providers.amounts import from_raw

ChainStatus = Literal["waiting", "verified", "contradicted"]
Money = tuple[str, str, str, str, str]
"""A chain, a transaction, a contract, an address and an amount."""
_LOGS_SHOWN = 3


class Block(Struct, gc=False):
    """A final, canonical block."""

    number: int
    hash: str
    time: int
    transactions: Collection[str]


class TokenLog(Struct, gc=False):
    position: int
    """Among all the logs of its transaction, from 0."""
    index: int
    """As the chain's explorers count it: across the block on EVM, and within the transaction on TRON."""
    contract: str
    sender: str
    recipient: str
    amount_raw: str | None
    """None if the log's data is not one number."""


class Receipt(Struct, gc=False):
    tx_hash: str
    """As this chain writes it, with or without 0x."""
    block_number: int
    block_hash: str | None
    succeeded: bool
    logs: list[TokenLog]
    """Only its token transfers."""


class PaymentClaim(Struct, frozen=True, array_like=True, gc=False):
    """What the chain must show. These are stored by position, so a new field goes last."""

    chain: str
    tx_hash: str
    contract: str
    address: str
    amount_raw: str
    block_number: int | None
    block_hash: str | None

    @property
    def money(self) -> Money:
        return self.chain, self.tx_hash, self.contract, self.address, self.amount_raw


class Match(Struct, frozen=True, array_like=True, gc=False):
    """A log that pays what is claimed."""

    ref: str
    """`chain:tx_hash:position`."""
    index: int
    sender: str


class Verdict(Struct, frozen=True, array_like=True, gc=False):
    """These are stored by position, so a new field goes last."""

    claim: PaymentClaim
    status: Literal["verified", "contradicted"]
    detail: str
    matches: tuple[Match, ...] = ()
    """A transaction may pay one address the same amount several times."""
    block_number: int | None = None
    block_time: int | None = None
    """`block_number` and `block_time` are those of the block that verified it. Release 0.2.0 did not keep them."""
    reached_at: float | None = None
    """When it was first stored."""

    def answers(self, claim: PaymentClaim) -> bool:
        """Whether this stored verdict applies to `claim`, so that the node need not be asked again.

        A later event may add or change the block number. A verified payment stays verified then, as long as `claim`
        names no block hash. A contradiction carries over only to a claim that names no block, and only if it was not
        reached for a particular block hash. In any other case the two claims must be equal.
        """
        if claim.block_hash is None and (self.status == "verified" or claim.block_number is None):
            return claim.money == self.claim.money and (self.status == "verified" or self.claim.block_hash is None)
        return claim == self.claim


class Waiting(NamedTuple):
    detail: str
    for_block: int | None = None
    """Asking again is useful once this block is final."""
    failed: bool = False
    """The node gave no usable answer."""


class Evidence(NamedTuple):
    receipts: Mapping[str, Receipt | NodeError | None]
    blocks: Mapping[int, Block | NodeError | None]

    def covers(self, claim: PaymentClaim) -> bool:
        """Whether the node has been asked all that it takes to judge this claim."""
        if isinstance(receipt := self.receipts.get(claim.tx_hash), Receipt) and self.final_block_of(receipt):
            return True
        return claim.tx_hash in self.receipts and claim.block_number in self.blocks

    def final_block_of(self, receipt: Receipt) -> Block | None:
        """A node may still serve a receipt from a block that a reorg has replaced."""
        block = self.blocks.get(receipt.block_number)
        return block if isinstance(block, Block) and receipt.block_hash in (None, block.hash) else None


def log_ref(chain: str, receipt: Receipt, log: TokenLog) -> str:
    return f"{chain}:{receipt.tx_hash}:{log.position}"


def without_chain(ref: str) -> tuple[str, str]:
    """A log's transaction and position. They name it even where an operator has given one chain two names."""
    _, tx_hash, position = ref.rsplit(":", 2)
    return tx_hash, position


def judge(claim: PaymentClaim, evidence: Evidence, decimals: int | None = None) -> Verdict | Waiting:
    """`decimals` is used only to show amounts in the detail."""
    receipt = evidence.receipts[claim.tx_hash]
    if isinstance(receipt, NodeError):
        return Waiting(receipt.problem, failed=True)
    if receipt and (block := evidence.final_block_of(receipt)):
        return _by_receipt(claim, receipt, block, decimals)

    claimed = None if claim.block_number is None else evidence.blocks.get(claim.block_number)
    if isinstance(claimed, Block) and claim.block_hash not in (None, claimed.hash):
        replaced = f"its block was replaced: the final block {claimed.number} is {_shown(claim, claimed.hash)}"
        return _contradicted(claim, decimals, replaced)
    if receipt and not isinstance(receipt_block := evidence.blocks[receipt.block_number], Block):
        return _waiting_for(receipt.block_number, receipt_block)
    if claim.block_number is None:
        return Waiting("the node does not know its transaction, and the provider names no block to look in")
    if not isinstance(claimed, Block):
        return _waiting_for(claim.block_number, claimed)
    if claim.tx_hash in claimed.transactions:
        return Waiting(f"block {claimed.number} has its transaction, and the node has no receipt of it", failed=True)
    return _contradicted(claim, decimals, f"the final block {claimed.number} does not have that transaction")


def _waiting_for(number: int, answer: NodeError | None) -> Waiting:
    if answer:
        return Waiting(answer.problem, failed=True)
    return Waiting(f"block {number} is not final at the node yet", number)


def _by_receipt(claim: PaymentClaim, receipt: Receipt, block: Block, decimals: int | None) -> Verdict | Waiting:
    """A claim without a block hash is not held to its height, since a reorg may have moved the transaction."""
    if claim.block_hash and (claim.block_hash != block.hash or claim.block_number not in (None, block.number)):
        where = f"block {block.number}, {_shown(claim, block.hash)}"
        return _contradicted(claim, decimals, f"another block has it: that transaction is final in {where}")
    if not receipt.succeeded:
        return _contradicted(claim, decimals, f"that transaction failed, in block {block.number}")
    to_address = [log for log in receipt.logs if log.recipient == claim.address and log.contract == claim.contract]
    if paying := [log for log in to_address if log.amount_raw == claim.amount_raw]:
        matches = tuple(Match(log_ref(claim.chain, receipt, log), log.index, log.sender) for log in paying)
        return Verdict(claim, "verified", f"it is final in block {block.number}", matches, block.number, block.time)
    if any(log.amount_raw is None for log in to_address):
        return Waiting("the node sent a transfer without an amount", failed=True)
    return _contradicted(claim, decimals, _what_moved(claim, receipt, decimals))


def _what_moved(claim: PaymentClaim, receipt: Receipt, decimals: int | None) -> str:
    def likeness(log: TokenLog) -> tuple[bool, ...]:
        return log.recipient == claim.address, log.amount_raw == claim.amount_raw, log.contract == claim.contract

    def described(log: TokenLog) -> str:
        its_decimals = decimals if log.contract == claim.contract else None
        return _payment(log.amount_raw or "", its_decimals, log.contract, log.recipient)

    if not (logs := sorted((log for log in receipt.logs if log.amount_raw), key=likeness, reverse=True)):
        return "that transaction succeeded, and has no token transfer"
    more = f", and has {len(logs) - _LOGS_SHOWN} more" if len(logs) > _LOGS_SHOWN else ""
    return f"another payment was made: that transaction paid {' and '.join(map(described, logs[:_LOGS_SHOWN]))}{more}"


def _contradicted(claim: PaymentClaim, decimals: int | None, on_chain: str) -> Verdict:
    payment = _payment(claim.amount_raw, decimals, claim.contract, claim.address)
    expected = f"{_shown(claim, claim.tx_hash)} was expected to pay {payment}"
    if claim.block_number is not None:
        expected += f" in block {claim.block_number}"
    if claim.block_hash is not None:
        expected += f", {_shown(claim, claim.block_hash)}"
    return Verdict(claim, "contradicted", f"{on_chain}. {expected}")


def _shown(claim: PaymentClaim, bare: str) -> str:
    """A hash as the chain's explorers write it."""
    return f"0x{bare}" if claim.contract.startswith("0x") else bare


def _payment(amount_raw: str, decimals: int | None, contract: str, address: str) -> str:
    amount = f"{amount_raw} raw" if decimals is None else f"{from_raw(amount_raw, decimals)} ({amount_raw} raw)"
    return f"{amount} of {contract} to {address}"
