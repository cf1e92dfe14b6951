import pytest

from tests.auditor.world import run
from wsctl.chains import evidence
from wsctl.chains.rpc.evm import EvmNode
from wsctl.chains.rpc.evm_logs import LogReader
from wsctl.chains.rpc.node import Scanned
from wsctl.inbox import announcing
from wsctl.inbox.repository import nodes
from wsctl.money import logs, ownership, rules
from wsctl.money.payments import Payment

SEEDS = range(1, 301)
RARE = 7675, 9852, 14518, 19007, 19655
"""Stories that one seed in thousands tells, such as a scan that is resumed after a new asset was added."""


@pytest.mark.parametrize("part", range(4))
def test_no_seed_ends_with_a_wrong_balance(part):
    for seed in [*SEEDS, *RARE][part::4]:
        try:
            run(seed)
        except Exception as error:
            error.add_note(f"`python -m tests.auditor {seed}` prints the story.")
            raise


def forget_the_ledger(payment):
    """Credits are worked out afresh each time, and only the entries to be written are looked up."""
    real_read_ledger(payment)
    payment.credit = None


def each_its_own_log(found, claimants, is_creditable):
    return {payment: logs.Share(log, payment) for payment in claimants for log in found.values()}


real_read_ledger, real_basis = Payment._read_ledger, Payment.basis
UNDONE = {
    "rule 1": (Payment, "basis", property(lambda payment: real_basis.fget(payment) or "provider")),
    "rule 2": (ownership, "misfit", lambda *_: None),
    "rule 2: history": (announcing, "_is_history", lambda *_: False),
    "rule 3": (Payment, "_read_ledger", forget_the_ledger),
    "rule 3: a word": (Payment, "is_backed", False),
    "rule 4": (rules, "share_logs", lambda payments, is_creditable: {}),
    "rule 4: the app": (announcing, "credit_ids", lambda *_: {}),
}


@pytest.mark.parametrize("undone", UNDONE)
def test_it_fails_if_a_rule_is_undone(monkeypatch, undone):
    monkeypatch.setattr(*UNDONE[undone])
    with pytest.raises(AssertionError, match=r"rule|too much"):
        for seed in SEEDS:
            run(seed)


def take_at_its_word(reader, first, last, wanted):
    final, transfers = reader._ask(first, last, wanted)
    return Scanned(min(last, final), [transfer for transfer in transfers if transfer.block_number <= final])


MISSED, CONTRADICTED = "missed in silence", "a true deposit was contradicted"
DEFENCES = {
    "witnesses": (LogReader, "_read", take_at_its_word, MISSED),
    "the second reading": (EvmNode, "needs_second_reading", False, MISSED),
    "gaps stay on record": (nodes, "add_skipped", lambda *_: None, MISSED),
    "lost receipt logs": (evidence, "_with_lost_logs", lambda *_: {}, CONTRADICTED),
}


@pytest.mark.parametrize("defence", DEFENCES)
def test_it_fails_if_a_defence_against_nodes_is_undone(monkeypatch, defence):
    *undone, complaint = DEFENCES[defence]
    monkeypatch.setattr(*undone)
    with pytest.raises(AssertionError, match=complaint):
        for seed in SEEDS:
            run(seed)
