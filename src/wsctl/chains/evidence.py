"""Asking a node for the receipts and blocks that judging needs."""

from collections.abc import Collection, Iterable

from wsctl.chains.node import Node
from wsctl.errors import NodeError
from wsctl.money.judging import Evidence, PaymentClaim, Receipt


def gather(node: Node, hashes: Iterable[str], claims: Collection[PaymentClaim] = ()) -> Evidence:
    """Each receipt, and each block that a receipt or a claim names, is asked for once."""
    wanted = [*dict.fromkeys(hashes)]
    receipts = dict(zip(wanted, node.receipts(wanted), strict=True))
    numbers = {receipt.block_number for receipt in receipts.values() if isinstance(receipt, Receipt)}
    for claim in claims:
        if claim.block_number is not None and not isinstance(receipts[claim.tx_hash], NodeError):
            numbers.add(claim.block_number)
    ordered = sorted(numbers)
    return Evidence(receipts, dict(zip(ordered, node.final_blocks(ordered), strict=True)))
