"""What a person may rule, and what the ruling would do."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from wsctl.errors import UsageError
from wsctl.grouping import grouped
from wsctl.money import rules
from wsctl.money.claims import merged, overruled_by
from wsctl.money.holds import released_rival
from wsctl.money.model import Claim, Context, Hold, Ruling, Transfer
from wsctl.money.neighbours import ALONE, neighbours_of
from wsctl.money.payments import Payment, payments_in

Action = Literal["hold", "release", "reject"]

_NO_AMOUNT = "Its amount is not known, so there is nothing to credit."
_WHY_IT_STAYS = {
    "chain_mismatch": (
        "The chain contradicts it, and no release credits that.",
        "Reject it. If its asset's contract is wrong, fix that with `wsctl assets set`, and it is checked again.",
    ),
    "reverted_elsewhere": ("Another subscription saw this money reverted, and a reversal cannot be released.", None),
    "unknown_amount": (
        _NO_AMOUNT,
        "`wsctl events sync` asks the provider for it. If the provider calls the field something else, see its page in "
        "the manual.",
    ),
    "conflict": ("Its events would still disagree.", "Say which one is right with --use SEQ."),
    "not_our_address": (
        "Your records do not show whose money it is.",
        "If it does not fit its subscription, reject it. If it only lacks a customer, give --reference.",
    ),
}


class RulingRequest(NamedTuple):
    action: Action
    name: str
    """A transfer's id or credit key."""
    reason: str | None
    subscription: str | None = None
    use: int | None = None
    """For a release: the `seq` of the event that is right."""
    reference: str | None = None
    """For a release: the customer."""
    separate: bool = False
    """For a release: it is other money than any credit that looks like it."""


class Effect(NamedTuple):
    before: Transfer
    holds: list[Hold]
    """Every hold and dispute on the money, as the person is shown them."""
    after: Transfer
    rulings: list[Ruling]
    restating: frozenset[str]


def effect_of(
    request: RulingRequest, named: set[int], chosen: Claim | None, transfers: Sequence[Transfer], context: Context
) -> Effect:
    """`named` has the `seq` of each transfer that the request names, and `chosen` is the claim that --use names.

    Raises if the ruling is refused.
    """
    before = {transfer.seq: transfer for transfer in rules.decide(transfers, context).transfers}
    payments = payments_in(transfers, context)
    payment = _payment_meant(request, [p for p in payments if any(t.seq in named for t in p.transfers)], before)
    meant = [before[t.seq] for t in payment.transfers if request.subscription in (None, t.subscription_id)]
    shown = [*dict.fromkeys(hold for transfer in meant for hold in (*transfer.holds, *transfer.disputes))]
    if request.action == "release" and (lead := rules.lead(meant)).why_not == "awaiting_chain":
        shown.append(Hold("awaiting_chain", lead.chain_detail or "", (payment.version.wait,)))
    _check_state(request, payment, shown, [*before.values()], rules.lead(meant))

    ruling = Ruling("", request.action, context.now, context.actor, request.reason, request.reference, seq=2**62)
    if request.action == "release":
        lifts = tuple(sorted({cause for hold in shown for cause in hold.causes}))
        ruling = replace(ruling, lifts=lifts, overrules=_overruled(payment, rules.lead(meant), chosen))
    elif request.action == "reject":
        choice = (hold for transfer in meant for hold in transfer.holds if hold.code == "mined_twice")
        seen = tuple(sorted(claim.key for claim in payment.claims))
        ruling = replace(ruling, lifts=tuple(cause for hold in choice for cause in hold.causes), overrules=seen)
    rulings = [replace(ruling, credit_key=key) for key in {t.credit_key: None for t in payment.transfers}]

    # Choosing another event for a deposit that has been credited corrects the credit.
    restating = frozenset([payment.credit_key] if chosen and payment.last_credit else [])
    stored = [old for found in context.rulings.values() for old in found]
    ruled = replace(context, rulings=grouped([*stored, *rulings], lambda r: r.credit_key), restating=restating)
    seqs = {transfer.seq for transfer in meant}
    after = [transfer for transfer in rules.decide(transfers, ruled).transfers if transfer.seq in seqs]
    if request.action == "release":
        _check_release(payment, shown, after, is_chosen=chosen is not None)
        neighbours = neighbours_of(payments).get(payment.version.tx, ALONE)
        is_one_of_two = any(hold.code == "mined_twice" for transfer in meant for hold in transfer.holds)
        if is_one_of_two and (rival := released_rival(payment, neighbours)):
            message = f"{rival.transfers[0].id} has been released as the true one, and both cannot be on the chain."
            raise _refusal(message, "Reject the false one: `wsctl transfers reject ID --reason TEXT`.")
    lead = rules.lead(after)
    return Effect(before[lead.seq], shown, lead, rulings, restating)


def _payment_meant(request: RulingRequest, found: list[Payment], decided: dict[int | None, Transfer]) -> Payment:
    """A sweep has one id at two addresses: outgoing at one, and incoming at the other."""

    def can_be_released(transfer: Transfer) -> bool:
        return bool(transfer.holds or transfer.disputes) or transfer.why_not == "awaiting_chain"

    if request.action == "release":
        found = [p for p in found if any(can_be_released(decided[t.seq]) for t in p.transfers)] or found
    found = [payment for payment in found if payment.version.facts.direction == "in"] or found
    if len(found) > 1:
        keys = ", ".join(payment.credit_key for payment in found[:5])
        raise UsageError(f"{request.name} names money at several addresses.", f"Give one credit key: {keys}.")
    return found[0]


def _check_state(
    request: RulingRequest, payment: Payment, shown: list[Hold], decided: list[Transfer], lead: Transfer
) -> None:
    if payment.rejected:
        raise UsageError(f"{request.name} was rejected, and that is final.", code="rejected")
    if request.action == "release":
        names_the_customer = request.reference and not lead.reference
        if not (shown or names_the_customer or (request.use is not None and payment.overruled)):
            hint = "To give a credit to another customer, hold it first." if request.reference else None
            raise UsageError(f"{request.name} is not on hold.", hint, code="not_held")
        return
    if request.action == "hold" and lead.state == "reverted":
        raise UsageError(f"{request.name} was reverted, and can never be credited.", code="reverted")
    is_others = lead.why_not == "duplicate" and lead.duplicate_of not in (None, payment.credit_key)
    if is_others and not any(t.disputes for t in decided if t.credit_key == lead.duplicate_of):
        message = f"{request.name} is a duplicate, and is not credited. Its money goes under {lead.duplicate_of}."
        raise UsageError(message, f"To stop that money, {request.action} that credit key.", code="duplicate")


def _overruled(payment: Payment, lead: Transfer, chosen: Claim | None) -> tuple[str, ...] | None:
    """The claims that a release overrules. Without a chosen one, the version that the transfer shows is kept."""
    if chosen is None:
        wrong = overruled_by(payment.versions[0].facts, lead.state, payment.claims)
        return tuple(sorted(wrong)) if payment.conflict else None
    if not (claim := next((claim for claim in payment.claims if claim.key == chosen.key), None)):
        raise UsageError("That event is not one of this transfer's.", "See `wsctl transfers show`.")
    if claim.key in payment.refused:
        raise UsageError("That event was rejected, and that is final.", code="rejected")
    state = payment.state if claim.state == "pending" else claim.state
    wrong = overruled_by(merged(claim.facts, payment.claims), state, payment.claims)
    wrong.update(c.key for c in payment.claims if c.scope == claim.scope and c.reference != claim.reference)
    return tuple(sorted(wrong))


def _check_release(payment: Payment, shown: list[Hold], after: list[Transfer], is_chosen: bool) -> None:
    lead = rules.lead(after)
    for hold in (hold for transfer in after if transfer.why_not != "duplicate" for hold in transfer.holds):
        if not hold.causes and (hold.code == "chain_mismatch" or any(hold.code == other.code for other in shown)):
            raise _refusal(*_WHY_IT_STAYS[hold.code])
    if lead.why_not == "awaiting_chain" and lead.amount is None:
        raise _refusal(_NO_AMOUNT, f"First, {lead.chain_detail}.")
    if is_chosen and payment.version.is_verified and lead.chain_status != "verified":
        raise _refusal("The chain has verified another of its events.", "Leave out --use.")
    is_undecided = payment.version.is_open and payment.conflict and lead.state == "final" and not payment.credit
    if is_undecided and not is_chosen:
        message = "Its events disagree, and the chain has not yet said which one is right."
        raise _refusal(message, "Wait for `wsctl chain check`, or say which with --use SEQ.")


def _refusal(message: str, hint: str | None) -> UsageError:
    return UsageError(message, hint, code="cannot_release")
