"""Rulings: holding, releasing or rejecting a payment."""

import time
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

from msgspec.structs import replace

from wsctl.errors import UsageError
from wsctl.grouping import grouped
from wsctl.inbox import payments, rules
from wsctl.inbox.batch import Batch
from wsctl.inbox.holds import released_rival
from wsctl.inbox.model import AUTOMATIC, Claim, Hold, Ruling, Transfer
from wsctl.inbox.payments import Payment
from wsctl.inbox.repository import events, transfers
from wsctl.operations.history import find_transfers
from wsctl.profile import audit
from wsctl.profile.profile import Profile

Action = Literal["hold", "release", "reject"]
_WHY_IT_STAYS = {
    "reverted_elsewhere": ("Another subscription saw this money reverted, and a reversal cannot be released.", None),
    "unknown_amount": (
        "Its amount is not known, so there is nothing to credit.",
        "`wsctl events sync` asks the provider for it. If the provider calls the field something else, see its page in "
        "the manual.",
    ),
    "conflict": ("Its events would still disagree.", "Say which one is right with --use SEQ."),
}


class RulingRequest(NamedTuple):
    action: Action
    name: str
    """A transfer's id or credit key."""
    reason: str | None
    subscription: str | None = None
    use: int | None = None
    """For a release: the `seq` of the event that is right."""


class RulingEffect(NamedTuple):
    before: Transfer
    holds: list[Hold]
    """Every hold on the money, as the person is shown them."""
    after: Transfer


def rule(profile: Profile, request: RulingRequest, agree: Callable[[RulingEffect], bool]) -> RulingEffect:
    """`agree` is shown the effect first. Nothing is stored unless it returns True."""
    db = profile.db
    with db.snapshot():
        shown, _ = _prepare(Batch(profile), request)
    if not agree(shown):
        return shown
    with db.transaction():
        batch = Batch(profile)
        outcome, rulings = _prepare(batch, request)
        if outcome != shown:
            raise UsageError("The transfer has changed meanwhile.", "Run the command again.", code="changed")
        for ruling in rulings:
            transfers.add_ruling(db, ruling)
        detail = "; ".join(f"{hold.code}: {hold.detail}" for hold in outcome.holds) or None
        audit.record(db, f"transfers.{request.action}", outcome.before.id, request.reason, detail)
        # Money that was creditable before forwarding began has been credited by other means.
        if request.action == "release" and not outcome.before.claimed:
            batch.news[outcome.after.credit_key] = time.time()
        batch.save()
    return outcome


def hold_once(profile: Profile, transfer_ids: Collection[str], reason: str) -> None:
    """Hold automatically. A payment that was held for this reason before, and perhaps released, is left alone."""
    _rule_automatically(profile, transfer_ids, reason, "hold", reason)


def lift_own_holds(profile: Profile, transfer_ids: Collection[str], reason: str, why: str) -> None:
    """Lift the holds that `hold_once` placed for `reason`, and no others. `why` goes into the audit log."""
    _rule_automatically(profile, transfer_ids, reason, "release", why)


def _rule_automatically(profile: Profile, transfer_ids: Collection[str], reason: str, action: Action, why: str) -> None:
    with profile.db.transaction():
        batch = Batch(profile)
        batch.load(ids=set(transfer_ids))
        stored = batch.context().rulings
        for credit_key, name in {t.credit_key: t.id for t in batch.transfers.values() if t.id in transfer_ids}.items():
            earlier = tuple(f"ruling {old.seq}" for old in stored.get(credit_key, ()) if old.reason == reason)
            if (action == "hold" and not earlier) or (action == "release" and earlier):
                transfers.add_ruling(profile.db, Ruling(credit_key, action, time.time(), AUTOMATIC, why, earlier))
                audit.record(profile.db, f"transfers.{action}", name, why)
        batch.save()


def _prepare(batch: Batch, request: RulingRequest) -> tuple[RulingEffect, list[Ruling]]:
    named = find_transfers(batch.inbox, request.name, request.subscription)
    batch.load(seqs=[transfer.seq or 0 for transfer in named])
    context = batch.context()
    payment = _payment_meant(payments.payments_in([*batch.transfers.values()], context), named, request)
    meant = [transfer for transfer in payment.transfers if request.subscription in (None, transfer.subscription_id)]
    holds = [*dict.fromkeys(hold for transfer in meant for hold in transfer.holds)]
    if request.action == "release" and payment.proof and (lead := rules.lead(meant)).why_not == "awaiting_chain":
        holds.append(Hold("awaiting_chain", lead.chain_detail or "", (payment.proof.cause,)))
    _check_state(payment, holds, request)

    ruling = Ruling("", request.action, time.time(), audit.actor(), request.reason, seq=2**62)
    if request.action == "release":
        lifts = tuple(sorted({cause for hold in holds for cause in hold.causes}))
        ruling = replace(ruling, lifts=lifts, overrules=_overruled(batch, payment, request.use))
    elif request.action == "reject":
        ruling = replace(ruling, lifts=tuple(c for hold in holds if hold.code == "mined_twice" for c in hold.causes))
    rulings = [replace(ruling, credit_key=key) for key in {t.credit_key: None for t in payment.transfers}]

    stored = [old for found in context.rulings.values() for old in found]
    context.rulings = grouped([*stored, *rulings], lambda ruling: ruling.credit_key)
    decided = rules.decide([*batch.transfers.values()], context)
    seqs = {transfer.seq for transfer in meant}
    after = [transfer for transfer in decided if transfer.seq in seqs]
    if request.action == "release":
        _check_release(payment, holds, after)
    lead = rules.lead(after)
    return RulingEffect(batch.transfers[lead.id, lead.subscription_id], holds, lead), rulings


def _payment_meant(found: list[Payment], named: list[Transfer], request: RulingRequest) -> Payment:
    """A sweep has one id at two addresses: outgoing at one, and incoming at the other."""
    seqs = {transfer.seq for transfer in named}
    found = [payment for payment in found if any(transfer.seq in seqs for transfer in payment.transfers)]
    if request.action == "release":
        held = [p for p in found if any(t.holds or t.why_not == "awaiting_chain" for t in p.transfers)]
        found = held or found[:1]
    found = [payment for payment in found if payment.facts.direction == "in"] or found
    if len(found) > 1:
        keys = ", ".join(payment.transfers[0].credit_key for payment in found[:5])
        raise UsageError(f"{request.name} names money at several addresses.", f"Give one credit key: {keys}.")
    return found[0]


def _check_state(payment: Payment, holds: list[Hold], request: RulingRequest) -> None:
    if payment.rejected:
        raise UsageError(f"{request.name} was rejected, and that is final.", code="rejected")
    lead = rules.lead(payment.transfers)
    if request.action != "release" and payment.proof and payment.proof.log_owner and lead.why_not == "duplicate":
        message = f"{request.name} is a duplicate, and is not credited. Its money goes under {lead.duplicate_of}."
        raise UsageError(message, f"To stop that money, {request.action} that credit key.", code="duplicate")
    is_correction = request.use is not None and any(ruling.overrules for ruling in payment.rulings)
    if request.action == "release" and not (holds or is_correction):
        raise UsageError(f"{request.name} is not on hold.", code="not_held")
    if request.action == "hold" and all(transfer.state == "reverted" for transfer in payment.transfers):
        raise UsageError(f"{request.name} was reverted, and can never be credited.", code="reverted")


def _overruled(batch: Batch, payment: Payment, use: int | None) -> tuple[str, ...] | None:
    """The claims that a release overrules. Without `use`, the version that the transfer shows is kept."""
    if use is None:
        return payments.overruled_by(payment.facts, payment.state, payment.claims) if payment.conflict else None
    claim = _claim_of_event(batch, payment, use)
    state = payment.state if claim.state == "pending" else claim.state
    return payments.overruled_by(payments.merged(claim.facts, payment.claims), state, payment.claims)


def _claim_of_event(batch: Batch, payment: Payment, seq: int) -> Claim:
    keys = [(event.event_id, event.scope, event.digest) for event in events.with_seqs(batch.inbox.db, [seq])]
    for claim in payment.claims:
        if (claim.event_id, claim.scope, claim.digest) in keys:
            return claim
    raise UsageError(f"The transfer has no event with seq {seq}.", "See `wsctl transfers show`.")


def _check_release(payment: Payment, shown: list[Hold], after: list[Transfer]) -> None:
    for hold in (hold for transfer in after for hold in transfer.holds):
        if not hold.causes and any(hold.code == other.code for other in shown):
            raise UsageError(*_WHY_IT_STAYS[hold.code], code="cannot_release")
    if any(hold.code == "mined_twice" for hold in shown) and (rival := released_rival(payment)):
        raise UsageError(
            f"{rival.transfers[0].id} has been released as the true one, and the two cannot both be on the chain.",
            "Reject the false one: `wsctl transfers reject ID --reason TEXT`.",
            code="cannot_release",
        )
