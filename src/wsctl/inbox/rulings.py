"""Storing rulings: a person's, and the holds that `reconcile` places."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from wsctl import clock
from wsctl.addresses import plain
from wsctl.errors import UsageError
from wsctl.grouping import grouped
from wsctl.inbox.backlog import up_to_date
from wsctl.inbox.batch import Batch
from wsctl.inbox.history import find_transfers
from wsctl.inbox.repository import addresses, events, rulings, transfers, undecided
from wsctl.money.logs import may_be_one
from wsctl.money.model import AUTOMATIC, Claim, Ruling, Transfer
from wsctl.money.rulings import Action, Effect, Meant, RulingRequest, effects_of
from wsctl.profile import audit
from wsctl.profile.profile import Profile
from wsctl.store.database import Database


class Plan(NamedTuple):
    effects: list[Effect]
    left_out: dict[str, UsageError]
    """By name, why a request was refused. This is filled only if the transfers were chosen by hold code (`only_hold`).
    Otherwise any refusal is raised."""


def rule(profile: Profile, requests: Sequence[RulingRequest], agree: Callable[[Plan], bool]) -> Plan:
    """The requests differ only in their names. `agree` is shown the plan, and then all of it is stored or nothing."""
    db, request = profile.db, requests[0]
    with db.snapshot():
        shown = _plan(Batch(profile), requests)
    if not agree(shown):
        return shown
    with up_to_date(profile):
        plan = _plan(batch := Batch(profile), requests)
        if [effect[:3] for effect in plan.effects] != [effect[:3] for effect in shown.effects]:
            raise UsageError("A transfer has changed meanwhile.", "Run the command again.", code="changed")
        effects = [effect for effect in plan.effects if effect.rulings]
        for effect in effects:
            for ruling in effect.rulings:
                rulings.add(db, ruling)
            if request.action != "release":
                rulings.tie_to_transaction(db, effect.before)
            elif not effect.before.claimed:  # what was creditable before forwarding began was credited by other means
                batch.note_news(effect.after.credit_key, clock.now())
        changes = [(effect.before.id, _audit_detail(request, effect)) for effect in effects]
        audit.record_many(db, f"transfers.{request.action}", changes, request.reason)
        batch.restating = frozenset(key for effect in effects for key in effect.restating)
        batch.save()
        for effect in effects if request.action == "reject" else ():
            if effect.before.claimed:
                _disown_address(profile, effect.before)
    return plan


def _audit_detail(request: RulingRequest, effect: Effect) -> str | None:
    details = [f"{hold.code}: {hold.detail}" for hold in effect.holds]
    details += [f"reference: {request.reference}"] * bool(request.reference) + ["--separate"] * request.separate
    return "; ".join(details) or None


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
                rulings.add(profile.db, Ruling(credit_key, action, clock.now(), AUTOMATIC, why, lifts=earlier))
                audit.record(profile.db, f"transfers.{action}", name, why)
        batch.save()


def _plan(batch: Batch, requests: Sequence[RulingRequest]) -> Plan:
    first, inbox = requests[0], batch.inbox
    named = [{t.seq or 0 for t in find_transfers(inbox, request.name, request.subscription)} for request in requests]
    batch.load(seqs=set[int]().union(*named))
    batch.actor, batch.reason = audit.actor(), first.reason
    chosen = None if first.use is None else _claim_of_event(batch, first.use)
    wanted = [Meant(request, seqs, chosen) for request, seqs in zip(requests, named, strict=True)]
    effects, refused = effects_of(wanted, [*batch.transfers.values()], batch.context())
    if first.action == "release" and not first.separate:
        doubles = _lookalikes(inbox.db, [effect.after for effect in effects if not effect.before.creditable])
        effects, refused = [e for e in effects if e.after.credit_key not in doubles], refused | doubles
    if refused and not first.only_hold:
        name, refusal = next(iter(refused.items()))
        if len(requests) > 1:
            refusal.message = f"{name}: {refusal.message} Nothing was changed."
        raise refusal
    return Plan(effects, refused)


def _claim_of_event(batch: Batch, seq: int) -> Claim:
    keys = [(event.event_id, event.scope, event.digest) for event in events.with_seqs(batch.inbox.db, [seq])]
    for transfer in batch.transfers.values():
        for claim in transfer.claims:
            if (claim.event_id, claim.scope, claim.digest) in keys:
                return claim
    raise UsageError(f"The transfer has no event with seq {seq}.", "See `wsctl transfers show`.")


def _lookalikes(db: Database, released: Sequence[Transfer]) -> dict[str, UsageError]:
    """By credit key, a refusal of each new credit that may be the same money as an old one, or as another new one."""
    refused = {}
    for address, new in grouped(
        (t for t in released if t.creditable), lambda t: t.address and plain(t.address)
    ).items():
        others = [*transfers.credited_at(db, address), *new]
        without_a_log = [other for other in others if not other.chain_ref]
        for transfer in new:
            candidates = without_a_log if transfer.chain_ref else others
            if other := next((other for other in candidates if may_be_one(transfer, other)), None):
                state = "released with it" if other in new else "already credited"
                refused[transfer.credit_key] = UsageError(
                    f"This may be the money that is {state} as {other.id}: no log tells the two apart.",
                    "If it is, reject this one. If they are two payments, add --separate.",
                    code="may_be_credited",
                )
    return refused


def _disown_address(profile: Profile, rejected: Transfer) -> None:
    """Stop treating the rejected deposit's address as ours, if it has no other credit and no subscription watches it.
    It was recorded as ours because of a credit, which may have been forged."""
    db, address = profile.db, rejected.address
    if address and rejected.network and not next(transfers.at_address(db, address), None):
        addresses.forget_watched(db, (plain(address), rejected.network))
        undecided.mark_addresses(db, [plain(address)])
