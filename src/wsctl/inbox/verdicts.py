"""What to ask the chain about stored deposits, and storing its answers."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from wsctl.chains.judging import PaymentClaim, Verdict, Waiting
from wsctl.inbox.batch import Batch, assets_of
from wsctl.inbox.model import Inbox, Transfer
from wsctl.inbox.proofs import claim_on_chain
from wsctl.inbox.repository import waiting

# A deposit is checked again after a tenth of the time that it has waited, within these limits in seconds.
_MIN_PAUSE, _MAX_PAUSE_AFTER_FAILURE, _MAX_PAUSE = 2, 60, 600


class NodeQuestion(NamedTuple):
    transfer: Transfer
    claim: PaymentClaim | str
    """A string is the reason why the chain cannot be asked."""


class NodeAnswer(NamedTuple):
    transfer: Transfer
    outcome: Verdict | Waiting


def questions(inbox: Inbox, transfers: Iterable[Transfer]) -> list[NodeQuestion]:
    assets = assets_of(inbox)
    return [NodeQuestion(t, claim_on_chain(t, assets.find(t.network, t.asset), t.amount_raw)) for t in transfers]


def record(inbox: Inbox, answers: Sequence[NodeAnswer]) -> None:
    """A verdict counts only for the claim that it answers, so an event that came meanwhile is checked afresh."""
    now = time.time()
    verdicts = {transfer.seq or 0: outcome for transfer, outcome in answers if isinstance(outcome, Verdict)}
    retries = [_retry(transfer, outcome, now) for transfer, outcome in answers if isinstance(outcome, Waiting)]
    with inbox.db.transaction():
        waiting.reschedule(inbox.db, retries)
        if verdicts:
            batch = Batch(inbox)
            batch.load(seqs=verdicts)
            for key, transfer in batch.transfers.items():
                if verdict := verdicts.get(transfer.seq or 0):
                    batch.transfers[key] = replace(transfer, verdict=verdict, checked_at=now)
            batch.save()


def _retry(transfer: Transfer, outcome: Waiting, now: float) -> tuple[str, float, int | None, int]:
    limit = _MAX_PAUSE_AFTER_FAILURE if outcome.failed else _MAX_PAUSE
    pause = limit if outcome.for_block else min(max(_MIN_PAUSE, (now - transfer.first_received_at) / 10), limit)
    return outcome.detail, now + pause, outcome.for_block, transfer.seq or 0
