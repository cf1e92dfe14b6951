"""What to ask the chain about stored deposits, and storing its answers."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from wsctl import clock
from wsctl.inbox.backlog import up_to_date
from wsctl.inbox.batch import Batch, assets_of
from wsctl.inbox.model import Inbox
from wsctl.inbox.repository import transfers, waiting
from wsctl.money.judging import PaymentClaim, Verdict, Waiting
from wsctl.money.model import Context, Transfer
from wsctl.money.payments import Payment
from wsctl.money.proof import question_of

# A deposit is checked again after a tenth of the time that it has waited, within these limits in seconds.
_MIN_PAUSE, _MAX_PAUSE_AFTER_FAILURE, _MAX_PAUSE = 2, 60, 600
_MAX_VERDICTS = 16


class NodeQuestion(NamedTuple):
    transfer: Transfer
    claim: PaymentClaim | str
    """A string is the reason why the chain cannot be asked."""


class NodeAnswer(NamedTuple):
    transfer: Transfer
    outcome: Verdict | Waiting


def questions(inbox: Inbox, chain: str, seqs: Collection[int]) -> list[NodeQuestion]:
    """What to ask the node about each of these transfers. One whose events conflict has a question for each version."""
    with inbox.db.snapshot():
        context, rows = Context(assets=assets_of(inbox)), transfers.without_claims(inbox.db, seqs)
        # Most deposits have one version, which their rows show. Only the others need all their evidence.
        shown = {t.seq: question_of(t, context) for t in rows if not (t.holds or t.claimed or t.rejected)}
        asked: dict[int | None, Sequence[PaymentClaim | str]] = {
            seq: [claim] for seq, claim in shown.items() if claim and claim.chain == chain
        }
        if others := {transfer.seq or 0 for transfer in rows if transfer.seq not in asked}:
            batch = Batch(inbox)
            batch.load(seqs=others)
            for payment in batch.payments():
                claims: Sequence[PaymentClaim | str] = claims_of(payment, chain) or [str(payment.version.lack)]
                asked |= {transfer.seq: claims for transfer in payment.transfers if transfer.seq in others}
    return [NodeQuestion(transfer, claim) for transfer in rows for claim in asked[transfer.seq]]


def claims_of(payment: Payment, chain: str) -> list[PaymentClaim]:
    """A credit is asked about as it was credited. If its events conflict, a person needs each side's verdict too."""
    versions = [payment.version, *(payment.versions if payment.conflict or not payment.credit else ())]
    return [*dict.fromkeys(v.question for v in versions if v.question and v.question.chain == chain)]


class Outcomes(NamedTuple):
    """The part of a node's answers that is to be stored. It is kept small, since it may be sent to another process."""

    seqs: list[int]
    """The `seq` of each transfer that got a verdict."""
    verdicts: dict[str, list[Verdict]]
    """By credit key."""
    retries: list[tuple[str, float, int | None, int]]


def outcomes_of(answers: Sequence[NodeAnswer]) -> Outcomes:
    now, found = clock.now(), Outcomes([], {}, [])
    for transfer, outcome in answers:
        if isinstance(outcome, Verdict):
            found.seqs.append(transfer.seq or 0)
            found.verdicts.setdefault(transfer.credit_key, []).append(outcome)
        else:
            found.retries.append(_retry(transfer, outcome, now))
    return found


def record(inbox: Inbox, outcomes: Outcomes) -> None:
    """A verdict counts only for the claim that it answers, so an event that came meanwhile is checked afresh."""
    with up_to_date(inbox):
        if outcomes.verdicts:
            batch = Batch(inbox)
            batch.load(seqs=outcomes.seqs)
            add(batch, outcomes.verdicts, clock.now())
            batch.save()
        waiting.reschedule(inbox.db, outcomes.retries)


def add(batch: Batch, verdicts: Mapping[str, Sequence[Verdict]], now: float) -> None:
    """`verdicts` is by credit key. A new verdict also replaces an older one of the same claim under any other key."""
    first_reached = {
        (old.claim, old.status): old.reached_at or transfer.checked_at or transfer.first_received_at
        for transfer in batch.transfers.values()
        for old in transfer.verdicts
    }
    verdicts = {
        key: [replace(new, reached_at=first_reached.get((new.claim, new.status), now)) for new in found]
        for key, found in verdicts.items()
    }
    newest = {verdict.claim: verdict for found in verdicts.values() for verdict in found}
    for name, transfer in batch.transfers.items():
        own = verdicts.get(transfer.credit_key, ())
        kept = dict.fromkeys([*own, *(newest.get(old.claim, old) for old in transfer.verdicts)])
        if own or (*kept,) != transfer.verdicts:
            # A dispute is checked again from time to time, since the provider may have seen a reorg before the node.
            check_at = now + _MAX_PAUSE if transfer.disputes else None
            found = (*kept,)[:_MAX_VERDICTS]
            batch.transfers[name] = replace(transfer, verdicts=found, checked_at=now, check_at=check_at)


def _retry(transfer: Transfer, outcome: Waiting, now: float) -> tuple[str, float, int | None, int]:
    limit = _MAX_PAUSE_AFTER_FAILURE if outcome.failed else _MAX_PAUSE
    pause = limit if outcome.for_block else min(max(_MIN_PAUSE, (now - transfer.first_received_at) / 10), limit)
    return outcome.detail, now + pause, outcome.for_block, transfer.seq or 0
