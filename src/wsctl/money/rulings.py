"""What a person may rule, and what the ruling would do."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from wsctl.errors import UsageError
from wsctl.grouping import grouped
from wsctl.money import rules
from wsctl.money.claims import merged, overruled_by
from wsctl.money.holds import held_by, released_rival
from wsctl.money.model import Claim, Context, Hold, Ruling, Transfer
from wsctl.money.neighbours import ALONE, Neighbours, neighbours_of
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
    only_hold: str | None = None
    """Refuse it if the money has any hold with another code than this."""


class Effect(NamedTuple):
    before: Transfer
    holds: list[Hold]
    """Every hold and dispute on the money, as the person is shown them."""
    after: Transfer
    rulings: list[Ruling]
    """The rulings to store. Empty if the request repeats a hold that is already in place."""
    restating: frozenset[str]


class Meant(NamedTuple):
    """A request, with the `seq` of each stored transfer that its name matches."""

    request: RulingRequest
    seqs: set[int]
    chosen: Claim | None = None
    """The claim that --use names."""


class _Draft(NamedTuple):
    meant: Meant
    payment: Payment
    transfers: list[Transfer]
    """Those of the payment that the request is for, as they are decided now."""
    shown: list[Hold]
    rulings: list[Ruling]

    @property
    def restating(self) -> frozenset[str]:
        """Choosing another event for a deposit that has been credited corrects the credit."""
        return frozenset([self.payment.credit_key] if self.meant.chosen and self.payment.last_credit else [])

    @property
    def is_one_of_two(self) -> bool:
        return any(hold.code == "mined_twice" for transfer in self.transfers for hold in transfer.holds)


def effects_of(
    wanted: Sequence[Meant], transfers: Sequence[Transfer], context: Context
) -> tuple[list[Effect], dict[str, UsageError]]:
    """What these rulings would do together, and for each name that is refused, why."""
    before = {transfer.seq: transfer for transfer in rules.decide(transfers, context).transfers}
    payments = payments_in(transfers, context)
    payment_of = {transfer.seq: payment for payment in payments for transfer in payment.transfers}
    drafts, refused = dict[Payment, _Draft](), dict[str, UsageError]()
    for meant in wanted:
        try:
            found = [*dict.fromkeys(payment_of[seq] for seq in sorted(meant.seqs))]
            payment = _payment_meant(meant.request, found, before)
            drafts.setdefault(payment, _draft(meant, payment, before, context))
        except UsageError as refusal:
            refused[meant.request.name] = refusal
    neighbours, left = neighbours_of(payments), [*drafts.values()]
    rivals = Counter(draft.payment.version.tx for draft in left if draft.is_one_of_two)
    while True:  # A ruling that is refused may have changed what the others do.
        after, effects = _decided_with(left, transfers, context), []
        for draft in left:
            its_after, tx = [after[transfer.seq] for transfer in draft.transfers], draft.payment.version.tx
            try:
                if draft.meant.request.action == "release":
                    _check_release(draft.payment, draft.shown, its_after, is_chosen=draft.meant.chosen is not None)
                    _check_rivals(draft, neighbours.get(tx, ALONE), with_a_rival=bool(tx) and rivals[tx] > 1)
                lead = rules.lead(its_after)
                effects.append(Effect(before[lead.seq], draft.shown, lead, draft.rulings, draft.restating))
            except UsageError as refusal:
                refused[draft.meant.request.name] = refusal
        if len(effects) == len(left):
            return effects, refused
        left = [draft for draft in left if draft.meant.request.name not in refused]


def _draft(meant: Meant, payment: Payment, before: dict[int | None, Transfer], context: Context) -> _Draft:
    request = meant.request
    own = [before[t.seq] for t in payment.transfers if request.subscription in (None, t.subscription_id)]
    shown = [*dict.fromkeys(hold for transfer in own for hold in (*transfer.holds, *transfer.disputes))]
    if request.action == "release" and (lead := rules.lead(own)).why_not == "awaiting_chain":
        shown.append(Hold("awaiting_chain", lead.chain_detail or "", (payment.version.wait,)))
    _check_state(request, payment, shown, before.values(), rules.lead(own))
    if request.only_hold and (others := sorted({hold.code for hold in shown} - {request.only_hold})):
        raise UsageError(f"It is also held as {' and '.join(others)}.", code="other_holds")

    ruling = Ruling("", request.action, context.now, context.actor, request.reason, request.reference, seq=2**62)
    if request.action == "release":
        lifts = tuple(sorted({cause for hold in shown for cause in hold.causes}))
        ruling = replace(ruling, lifts=lifts, overrules=_overruled(payment, rules.lead(own), meant.chosen))
    elif request.action == "reject":
        choice = (hold for transfer in own for hold in transfer.holds if hold.code == "mined_twice")
        seen = tuple(sorted(claim.key for claim in payment.claims))
        ruling = replace(ruling, lifts=tuple(cause for hold in choice for cause in hold.causes), overrules=seen)
    keys = dict.fromkeys(transfer.credit_key for transfer in payment.transfers)
    is_repeat = request.action == "hold" and any(hold.detail == held_by(ruling) for hold in shown)
    return _Draft(meant, payment, own, shown, [] if is_repeat else [replace(ruling, credit_key=key) for key in keys])


def _decided_with(drafts: list[_Draft], transfers: Sequence[Transfer], context: Context) -> dict[int | None, Transfer]:
    stored = [ruling for found in context.rulings.values() for ruling in found]
    rulings = grouped([*stored, *(ruling for draft in drafts for ruling in draft.rulings)], lambda r: r.credit_key)
    ruled = replace(context, rulings=rulings, restating={key for draft in drafts for key in draft.restating})
    return {transfer.seq: transfer for transfer in rules.decide(transfers, ruled).transfers}


def _check_rivals(draft: _Draft, neighbours: Neighbours, with_a_rival: bool) -> None:
    if not draft.is_one_of_two:
        return
    hint = "Reject the false one: `wsctl transfers reject ID --reason TEXT`."
    if rival := released_rival(draft.payment, neighbours):
        raise _refusal(
            f"{rival.transfers[0].id} has been released as the true one, and both cannot be on the chain.", hint
        )
    if with_a_rival:
        raise _refusal("Another of these may be the same payment, and both cannot be on the chain.", hint)


def _payment_meant(request: RulingRequest, found: list[Payment], decided: dict[int | None, Transfer]) -> Payment:
    """Picks the payment that the request is for. A move between two of our addresses has one id at both, so the
    incoming side is preferred, and for a release the side that has something to release."""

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
    request: RulingRequest, payment: Payment, shown: list[Hold], decided: Iterable[Transfer], lead: Transfer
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
