"""Asking a chain's nodes for the receipts and blocks that judging needs."""

from collections.abc import Collection, Iterable

from wsctl.chains.rpc.client import NodeRefused, result_or_error
from wsctl.chains.rpc.group import NodeGroup
from wsctl.chains.rpc.node import Throttled
from wsctl.errors import NodeError
from wsctl.grouping import grouped
from wsctl.money.judging import Block, Evidence, PaymentClaim, Receipt

_Receipts = dict[str, Receipt | NodeError | None]


def gather(nodes: NodeGroup, hashes: Iterable[str], claims: Collection[PaymentClaim] = ()) -> Evidence:
    """Each receipt, and each block that a receipt or a claim names, is asked for once."""
    wanted = [*dict.fromkeys(hashes)]
    receipts: _Receipts = dict(zip(wanted, nodes.receipts(wanted), strict=True))
    numbers = {receipt.block_number for receipt in receipts.values() if isinstance(receipt, Receipt)}
    for claim in claims:
        if claim.block_number is not None and isinstance(receipts[claim.tx_hash], Receipt | NodeRefused | None):
            numbers.add(claim.block_number)
    ordered = sorted(numbers)
    evidence = Evidence(receipts, dict(zip(ordered, nodes.final_blocks(ordered), strict=True)))
    receipts |= _without_the_index(nodes, evidence, claims)
    receipts |= _with_lost_logs(nodes, evidence, claims)
    return evidence


def _without_the_index(nodes: NodeGroup, evidence: Evidence, claims: Collection[PaymentClaim]) -> _Receipts:
    """Fetch the receipts that were not found by hash from the block that the deposit is said to be in.

    A node may index only recent transactions by hash, but it needs no index to give all the receipts of a block.
    """
    unfound = (claim for claim in claims if not isinstance(evidence.receipts[claim.tx_hash], Receipt))
    found: _Receipts = {}
    for number, some in grouped(unfound, lambda claim: claim.block_number).items():
        block = None if number is None else evidence.blocks.get(number)
        if isinstance(block, Block) and (hashes := {c.tx_hash for c in some if c.tx_hash in block.transactions}):
            answer = result_or_error(nodes.receipts_in, block.number)
            by_hash = {} if isinstance(answer, NodeError) else {r.tx_hash.removeprefix("0x"): r for r in answer}
            for tx_hash in hashes:
                problem = (
                    f"block {number} has the transaction {tx_hash}, and the node has no receipt of it. "
                    "Add a node that keeps old receipts, with `wsctl chain add CHAIN --also`"
                )
                found[tx_hash] = by_hash.get(tx_hash) or (
                    answer if isinstance(answer, Throttled) else NodeError(problem)
                )
    return found


def _with_lost_logs(nodes: NodeGroup, evidence: Evidence, claims: Collection[PaymentClaim]) -> _Receipts:
    """Double-check each successful receipt that has no token transfers, since a faulty node can drop logs.

    The empty receipt stands only if no node has a fuller one, and a scan of its block does not show the payment.
    Otherwise this returns the fuller receipt, or an error, to take its place.
    """
    found: _Receipts = {}
    for claim in claims:
        receipt = evidence.receipts[claim.tx_hash]
        if isinstance(receipt, Receipt) and receipt.succeeded and not receipt.logs and evidence.final_block_of(receipt):
            if answer := _with_logs_from_any_node(nodes, claim.tx_hash):
                found[claim.tx_hash] = answer
            elif is_in_block := result_or_error(_is_among_logs, nodes, claim, receipt.block_number):
                lost = NodeError(f"the node sent the receipt of {claim.tx_hash} without its logs")
                found[claim.tx_hash] = is_in_block if isinstance(is_in_block, NodeError) else lost
    return found


def _is_among_logs(nodes: NodeGroup, claim: PaymentClaim, number: int) -> bool:
    """Whether a scan of the block shows the payment. A node may wrongly answer with no logs, so where that can happen,
    it is asked a second time."""
    readings = range(2 if nodes.needs_second_reading else 1)
    scans = (nodes.scan(number, number, [claim.contract], [claim.address]) for _ in readings)
    return any(sighting.tx_hash == claim.tx_hash for scanned in scans for sighting in scanned.sightings)


def _with_logs_from_any_node(nodes: NodeGroup, tx_hash: str) -> Receipt | NodeError | None:
    """The receipt from any node that has its logs. Failing that, any node's error, since that node might have had them.
    None if every node answered and none has logs."""
    answers = [answer for node in nodes.nodes for answer in node.receipts([tx_hash])]
    whole = (answer for answer in answers if isinstance(answer, Receipt) and answer.logs)
    return next(whole, None) or next((answer for answer in answers if isinstance(answer, NodeError)), None)
