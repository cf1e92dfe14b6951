"""Storing rulings: a person's, and the holds that `reconcile` places."""

import time
from collections.abc import Callable, Collection

from wsctl.addresses import plain
from wsctl.errors import UsageError
from wsctl.inbox.backlog import up_to_date
from wsctl.inbox.batch import Batch
from wsctl.inbox.repository import addresses, events, rulings, transfers
from wsctl.money.logs import may_be_one
from wsctl.money.model import AUTOMATIC, Claim, Ruling, Transfer
from wsctl.money.rulings import Action, Effect, RulingRequest, effect_of
from wsctl.operations.history import find_transfers
from wsctl.profile import audit
from wsctl.profile.profile import Profile


def rule(profile: Profile, request: RulingRequest, agree: Callable[[Effect], bool]) -> Effect:
    """`agree` is shown the effect first. Nothing is stored unless it returns True."""
    db = profile.db
    with db.snapshot():
        shown = _effect(Batch(profile), request)
    if not agree(shown):
        return shown
    with up_to_date(profile):
        batch = Batch(profile)
        effect = _effect(batch, request)
        if (effect.before, effect.holds, effect.after) != (shown.before, shown.holds, shown.after):
            raise UsageError("The transfer has changed meanwhile.", "Run the command again.", code="changed")
        for ruling in effect.rulings:
            rulings.add(db, ruling)
        if request.action != "release":
            rulings.tie_to_transaction(db, effect.before)
        details = [f"{hold.code}: {hold.detail}" for hold in effect.holds]
        details += [f"reference: {request.reference}"] * bool(request.reference) + ["--separate"] * request.separate
        audit.record(db, f"transfers.{request.action}", effect.before.id, request.reason, "; ".join(details) or None)
        # Money that was creditable before forwarding began has been credited by other means.
        if request.action == "release" and not effect.before.claimed:
            batch.note_news(effect.after.credit_key, time.time())
        batch.restating = effect.restating
        batch.save()
        if request.action == "reject" and effect.before.claimed:
            _disown_address(profile, effect.before)
    return effect


def hold_once(profile: Profile, transfer_ids: Collection[str], reason: str) -> None:
    """Hold automatically. A payment that was held for this reason before, and perhaps released, is left alone."""
    _rule_automatically(profile, transfer_ids, reason, "hold", reason)


def lift_own_holds(profile: Profile, transfer_ids: Collection[str], reason: str, why: str) -> None:
    """Lift the holds that `hold_once` placed for `reason`, and no others. `why` goes into the audit log."""
    _rule_automatically(profile, transfer_ids, reason, "release", why)


def _rule_automatically(profile: Profile, transfer_ids: Collection[str], reason: str, action: Action, why: str) -> None:
    with up_to_date(profile):
        batch = Batch(profile)
        batch.load(ids=set(transfer_ids))
        stored = batch.context().rulings
        for credit_key, name in {t.credit_key: t.id for t in batch.transfers.values() if t.id in transfer_ids}.items():
            earlier = tuple(f"ruling {old.seq}" for old in stored.get(credit_key, ()) if old.reason == reason)
            if (action == "hold" and not earlier) or (action == "release" and earlier):
                rulings.add(profile.db, Ruling(credit_key, action, time.time(), AUTOMATIC, why, lifts=earlier))
                audit.record(profile.db, f"transfers.{action}", name, why)
        batch.save()


def _effect(batch: Batch, request: RulingRequest) -> Effect:
    named = {transfer.seq or 0 for transfer in find_transfers(batch.inbox, request.name, request.subscription)}
    batch.load(seqs=named)
    batch.actor, batch.reason = audit.actor(), request.reason
    chosen = None if request.use is None else _claim_of_event(batch, request.use)
    effect = effect_of(request, named, chosen, [*batch.transfers.values()], batch.context())
    if request.action == "release" and not (effect.before.creditable or request.separate):
        _refuse_lookalikes(batch, effect.after)
    return effect


def _claim_of_event(batch: Batch, seq: int) -> Claim:
    keys = [(event.event_id, event.scope, event.digest) for event in events.with_seqs(batch.inbox.db, [seq])]
    for transfer in batch.transfers.values():
        for claim in transfer.claims:
            if (claim.event_id, claim.scope, claim.digest) in keys:
                return claim
    raise UsageError(f"The transfer has no event with seq {seq}.", "See `wsctl transfers show`.")


def _refuse_lookalikes(batch: Batch, released: Transfer) -> None:
    for other in transfers.credited_at(batch.inbox.db, released.address) if released.creditable else ():
        if may_be_one(released, other):
            raise UsageError(
                f"This may be the money that is already credited as {other.id}: no log tells the two apart.",
                "If it is, reject this one. If they are two payments, add --separate.",
                code="may_be_credited",
            )


def _disown_address(profile: Profile, rejected: Transfer) -> None:
    """An address that became ours by a credit alone is no longer ours once a person has rejected every credit to it."""
    db, address = profile.db, rejected.address
    if address and rejected.network and not next(transfers.find(db, address=address, creditable=True), None):
        addresses.forget_watched(db, (plain(address), rejected.network))
        transfers.mark_addresses(db, [plain(address)])
