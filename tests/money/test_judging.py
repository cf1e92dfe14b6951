"""A claimed payment against what a node has shown."""

import pytest
from msgspec.structs import replace

from tests.support.money import (
    CUSTOMER,
    OURS,
    TOKEN,
    TX,
    contradicted,
    log,
    question,
    verified,
)
from wsctl.errors import NodeError
from wsctl.money.judging import Block, Evidence, Receipt, TokenLog, Waiting, judge

PAYS = TokenLog(0, 7, TOKEN, CUSTOMER, OURS, "5000000")
HAS_IT, LACKS_IT, REPLACED = Block(10, "b1", 50, [TX]), Block(10, "b1", 50, []), Block(10, "b2", 50, [])
NEXT = Block(11, "b3", 60, [TX])
NO_HASH, NO_BLOCK = {"block_hash": None}, {"block_hash": None, "block_number": None}
DOWN = NodeError("the node is down")


def receipt(*logs, **changes):
    return replace(Receipt(f"0x{TX}", 10, "b1", True, [*logs] or [PAYS]), **changes)


MOVED = receipt(block_number=11, block_hash="b3")


@pytest.mark.parametrize(
    ("asked", "shown", "blocks", "expected"),
    [
        *((asked, receipt(), {10: HAS_IT}, "verified") for asked in ({}, NO_HASH, NO_BLOCK, {"block_number": None})),
        ({}, receipt(block_hash=None), {10: HAS_IT}, "verified"),
        ({}, receipt(succeeded=False), {10: HAS_IT}, "contradicted"),
        ({}, receipt(logs=[]), {10: HAS_IT}, "contradicted"),
        ({}, receipt(replace(PAYS, contract="0xee")), {10: HAS_IT}, "contradicted"),
        ({}, receipt(replace(PAYS, recipient="0xee")), {10: HAS_IT}, "contradicted"),
        ({}, receipt(replace(PAYS, amount_raw="5000001")), {10: HAS_IT}, "contradicted"),
        ({}, receipt(replace(PAYS, amount_raw=None)), {10: HAS_IT}, "failed"),
        ({"block_hash": "b9"}, receipt(), {10: HAS_IT}, "contradicted"),
        ({"block_number": 9}, receipt(), {10: HAS_IT}, "contradicted"),
        # A receipt from a block that a reorg has replaced proves nothing.
        ({}, receipt(), {10: REPLACED}, "contradicted"),
        (NO_HASH, receipt(), {10: REPLACED}, "contradicted"),
        (NO_BLOCK, receipt(), {10: REPLACED}, "waiting"),
        ({}, receipt(block_hash="b0"), {10: HAS_IT}, "failed"),
        # The transaction has moved to another block.
        ({}, MOVED, {10: LACKS_IT, 11: NEXT}, "contradicted"),
        (NO_HASH, MOVED, {10: LACKS_IT, 11: NEXT}, "verified"),
        (NO_HASH, MOVED, {10: LACKS_IT, 11: None}, "waiting 11"),
        ({}, MOVED, {10: REPLACED, 11: None}, "contradicted"),
        # Anything less than evidence leaves it waiting.
        ({}, receipt(), {10: None}, "waiting 10"),
        ({}, receipt(), {10: DOWN}, "failed"),
        ({}, DOWN, {10: LACKS_IT}, "failed"),
        ({}, None, {10: None}, "waiting 10"),
        ({}, None, {10: DOWN}, "failed"),
        ({}, None, {10: HAS_IT}, "failed"),
        (NO_BLOCK, None, {}, "waiting"),
        ({}, None, {10: LACKS_IT}, "contradicted"),
    ],
)
def test_judging(asked, shown, blocks, expected):
    found = judge(question(**asked), Evidence({TX: shown}, blocks))
    if isinstance(found, Waiting):
        assert ("failed" if found.failed else f"waiting {found.for_block or ''}".strip()) == expected
    else:
        assert (found.status, bool(found.matches)) == (expected, expected == "verified")


def test_a_verdict_has_each_log_that_pays_and_the_time_of_its_block():
    logs = PAYS, replace(PAYS, position=1, index=8, amount_raw="1"), replace(PAYS, position=2, index=9, sender="0xee")
    found = judge(question(), Evidence({TX: receipt(*logs)}, {10: HAS_IT}))
    assert found == replace(verified(log(), log(2, "0xee")), detail="it is final in block 10")


@pytest.mark.parametrize(
    ("receipts", "blocks", "expected"),
    [
        ({TX: MOVED}, {11: NEXT}, True),
        ({TX: MOVED}, {11: replace(NEXT, hash="b4")}, False),
        ({TX: None}, {10: None}, True),
        ({TX: None}, {}, False),
        ({}, {10: HAS_IT}, False),
    ],
)
def test_whether_the_node_has_been_asked_enough(receipts, blocks, expected):
    assert Evidence(receipts, blocks).covers(question()) == expected


@pytest.mark.parametrize(
    ("earlier", "asked", "expected"),
    [
        (verified(), {}, True),
        (verified(), NO_HASH | {"block_number": 11}, True),
        (verified(**NO_BLOCK), {}, False),
        (contradicted(), {}, True),
        (contradicted(), NO_BLOCK, False),
        (contradicted(**NO_HASH), NO_BLOCK, True),
        (contradicted(**NO_HASH), NO_HASH | {"block_number": 11}, False),
        *(
            (verified(), place | {name: "other"}, False)
            for name in ("chain", "tx_hash", "contract", "address", "amount_raw")
            for place in ({}, NO_BLOCK)
        ),
    ],
)
def test_which_questions_a_verdict_answers(earlier, asked, expected):
    assert earlier.answers(question(**asked)) == expected
