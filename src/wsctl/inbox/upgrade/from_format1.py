"""Format 1 kept no claims, so each transfer gets them back from its events, and is decided on the provider's word.

Most can be decided a chunk at a time. Those that depend on others, or on what a person or the app was told, are decided
again once all are in place. `from_format2.py` then writes the ledger.

Keys and message ids stay. What was released stays released. Nothing becomes creditable that was not.
"""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from wsctl import clock, jsontext
from wsctl.addresses import plain
from wsctl.batches import batched
from wsctl.grouping import grouped
from wsctl.inbox import messages
from wsctl.inbox.batch import Batch
from wsctl.inbox.intake import both_spellings, read_again
from wsctl.inbox.model import Inbox, StoredEvent, claim_of
from wsctl.inbox.repository import addresses, events, format1, policy, queue, rulings, transfers, undecided
from wsctl.inbox.repository.addresses import NetworkAddress
from wsctl.inbox.repository.format1 import OldTransfer
from wsctl.money import rules
from wsctl.money.claims import RANK, merged, overruled_by
from wsctl.money.holds import STOPPED
from wsctl.money.ledger import credit_of
from wsctl.money.model import UPGRADE, Claim, Context, Ruling, Transfer
from wsctl.money.payments import Payment, payments_in
from wsctl.providers.events import Facts, Reader, fingerprint

_CHUNK = 2000


class _Batch(Batch):
    """A batch for the upgrade. It takes the provider's word, as 0.1.0 did. There is no ledger yet, so a deposit that
    0.1.0 credited is held if the current rules hold it."""

    def __init__(self, inbox: Inbox) -> None:
        super().__init__(inbox)
        self.takes_word = True

    def context(self) -> Context:
        """Money that is known under two keys must stay with the one that the app has credited. The rules look for that
        key in the ledger, so they are shown a credit under it that has been taken back."""
        context, ledger = super().context(), {}
        credited = [transfer for transfer in self.transfers.values() if transfer.claimed]
        for payment in payments_in(credited, context):
            first = replace(payment.transfers[0], basis="provider", reference=None)  # 0.1.0 may have credited several
            credit = credit_of(first, None, None, 0, None, UPGRADE)
            ledger[credit.credit_key] = [credit, replace(credit, kind="reversal")]
        return replace(context, ledger=ledger)


def carry_over(inbox: Inbox, advance: Callable[[int], None]) -> None:
    db, stored_policy = inbox.db, policy.load(inbox.db)
    reader = inbox.provider.reader(stored_policy.options)
    _find_unreadable_reversals(inbox, reader)
    if stored_policy.forward_since is None and format1.has_messages(db):
        policy.set_forward_since(db, clock.now())  # forwarding was once on, so changes must keep being queued
    if not format1.exists(db):
        return
    db.expect_bulk()
    _mark_unsent_credits(inbox)
    for chunk in format1.chunks(db, _CHUNK):
        _decide_alone(inbox, reader, chunk)
        advance(len(chunk))
    format1.mark_linked(db)
    reversal_digests = format1.quarantined_reversal_digests(db)
    while seqs := undecided.take(db, _CHUNK):
        _decide_together(inbox, [*seqs], reversal_digests)
    format1.drop(db)


def _find_unreadable_reversals(inbox: Inbox, reader: Reader) -> None:
    for seqs in batched(events.quarantined_seqs(inbox.db), 20):
        for event in events.with_seqs(inbox.db, seqs):
            events.add_unreadable_reversal(inbox.db, event, both_spellings(reader.named_by(event.body)))


def _mark_unsent_credits(inbox: Inbox) -> None:
    for rows in format1.unsent_messages(inbox.db, _CHUNK):
        credits = [seq for seq, body in rows if jsontext.pick(jsontext.decode_or_text(body), "data.creditable")]
        format1.mark_credits(inbox.db, credits)


def _decide_alone(inbox: Inbox, reader: Reader, chunk: list[OldTransfer]) -> None:
    db, batch, places = inbox.db, _Batch(inbox), dict[NetworkAddress, float]()
    found = events.with_ids(db, {name for old in chunk for name in old.event_ids.split("\n")})
    events_of = grouped(sorted(found, key=lambda event: event.seq or 0), lambda e: (e.transfer_id, e.subscription_id))
    stopped = addresses.stops(db, {old.subscription_id for old in chunk} - {""})
    for old in chunk:
        key = old.id, old.subscription_id
        claims = _claims(reader, old, events_of.get(key, ()), old.subscription_id in stopped)
        batch.transfers[key] = Transfer(*key, old.credit_key, old.first_received_at, claims=claims, seq=old.seq)
        if old.creditable and old.address:
            place = plain(old.address), old.network or ""
            places[place] = min(old.occurred_at or old.first_received_at, places.get(place, old.first_received_at))
    batch.note_addresses(places)
    decided, olds = batch.decide().transfers, {old.seq: old for old in chunk}
    _note_what_was_told(inbox, decided, olds)
    unsettled = []
    for transfer in decided:
        old = olds[transfer.seq or 0]
        transfer.claimed = old.creditable
        app_must_hear = old.forwarded and (transfer.told != messages.summary(transfer) or not transfer.creditable)
        if app_must_hear or old.releases or old.hold or (transfer.creditable and not old.creditable):
            unsettled.append(old.seq)
    transfers.insert_with_seq(db, decided)
    format1.mark(db, unsettled)


def _claims(reader: Reader, old: OldTransfer, stored: Sequence[StoredEvent], is_stopped: bool) -> tuple[Claim, ...]:
    claims = []
    for event in stored:
        if stage := read_again(reader, event).stage:
            # Format 1 kept one reason for a hold, so a conflict may hide that the event was also late.
            is_late = event.state == "audit_only" or (event.state == "conflict" and is_stopped)
            claims.append(claim_of(event, stage, "stopped" if is_late else "active"))
    if claims:
        return tuple(claims)
    # The transfer's events have been deleted, so its claim is rebuilt from the row.
    event_id = old.event_ids.partition("\n")[0]
    facts = replace(_facts(old), tx_hash=old.tx_hash, testnet=None if old.testnet is None else bool(old.testnet))
    return (Claim(event_id, "", "", old.state, old.provider_status, 0, False, facts, old.reference, old.occurred_at),)


def _facts(old: OldTransfer) -> Facts:
    names = ("direction", "amount", "amount_raw", "asset", "network", "contract", "address")
    return Facts(**{name: getattr(old, name) for name in names})


def _decide_together(inbox: Inbox, seqs: list[int], reversal_digests: set[str]) -> None:
    db, batch = inbox.db, _Batch(inbox)
    batch.load(seqs=seqs)
    olds = format1.with_seqs(db, [transfer.seq or 0 for transfer in batch.transfers.values()])
    format1.unmark(db, olds)  # a linked transfer from a later chunk must not be announced twice
    decision = batch.decide()
    if any(old.releases for old in olds.values()):
        by_seq = {transfer.seq: transfer for transfer in decision.transfers}
        for payment in batch.payments():
            if not payment.rulings and (ruling := _release(payment, by_seq, olds, reversal_digests)):
                rulings.add(db, ruling)
        decision = batch.decide()
    if holds := _holds_to_keep(decision.transfers, olds):
        for ruling in holds:
            rulings.add(db, ruling)
        decision = batch.decide()
    decided = decision.transfers
    _note_what_was_told(inbox, decided, olds)
    batch.save(decision)
    by_key = grouped(decided, lambda transfer: transfer.credit_key)
    outdated = [key for key, group in by_key.items() if not rules.lead(group).creditable]
    queue.supersede_credits(db, outdated)
    queue.wake(db, outdated, clock.now())  # a reversal may have been waiting behind such a credit


def _release(
    payment: Payment,
    decided: Mapping[int | None, Transfer],
    olds: Mapping[int, OldTransfer],
    reversal_digests: set[str],
) -> Ruling | None:
    """The ruling that repeats a release made in 0.1.0. It lifts only the kinds of hold that 0.1.0 could show."""
    pairs = [(decided[transfer.seq], olds[transfer.seq or 0]) for transfer in payment.transfers]
    # In 0.1.0 a new conflict replaced a hold for a stopped subscription, on every transfer of the credit key.
    undisputed = [(transfer, old) for transfer, old in pairs if old.hold in (None, STOPPED)]
    if not (released := [(transfer, old) for transfer, old in undisputed if old.releases]):
        return None
    by_key = grouped((old for _, old in released), lambda old: old.credit_key)
    is_settled = all(old.hold in (None, STOPPED) or old.credit_key in by_key for _, old in pairs)
    lifts = {
        cause
        for transfer, old in released
        for hold in transfer.holds
        for cause in hold.causes
        if (hold.code == "subscription_stopped" and not old.hold)
        or (is_settled and (hold.code == "conflict" or cause.removeprefix("reversal ") in reversal_digests))
    }
    overrules = None
    if payment.conflict:
        leads = [max(group, key=lambda old: old.creditable) for group in by_key.values()]
        overrules = tuple(sorted({claim for old in leads for claim in _overruled(old, payment)}))
    reason = "It was released before the upgrade."
    return Ruling(
        released[0][1].credit_key, "release", clock.now(), UPGRADE, reason, None, tuple(sorted(lifts)), overrules
    )


def _overruled(old: OldTransfer, payment: Payment) -> set[str]:
    """The claims that disagree with what a release left in the row. 0.1.0 compared only those of one credit key."""
    claims = [claim for t in payment.transfers if t.credit_key == old.credit_key for claim in t.claims]
    # The row has its parties and its block only as `coordinates`, which an event's digest is made from.
    chosen = (c.facts for c in claims if c.digest == fingerprint(old.coordinates, c.provider_status, old.id, c.reverts))
    return overruled_by(merged(next(chosen, _facts(old)), claims), old.state, claims)


def _holds_to_keep(decided: list[Transfer], olds: Mapping[int, OldTransfer]) -> list[Ruling]:
    """Keep a hold on what 0.1.0 would not credit and today's rules would, so that a person decides."""
    holds = []
    for key, group in grouped(decided, lambda transfer: transfer.credit_key).items():
        lead, before = rules.lead(group), [olds[transfer.seq or 0] for transfer in group]
        old_hold = next((old.hold for old in before if old.hold), None)
        is_freed = lead.creditable or (old_hold and not lead.holds and lead.state != "reverted")
        if is_freed and not any(old.creditable for old in before):
            reason = old_hold or "it was not creditable before the upgrade"
            holds.append(Ruling(key, "hold", clock.now(), UPGRADE, reason))
    return holds


def _note_what_was_told(inbox: Inbox, decided: list[Transfer], olds: Mapping[int, OldTransfer]) -> None:
    """Set `told`. Format 1 records only that the app has heard of a key, so the last message is found by id."""
    heard = []
    for group in grouped(decided, lambda transfer: transfer.credit_key).values():
        before = [olds[transfer.seq or 0] for transfer in group]
        old = max(before, key=lambda old: (old.state == "reverted", old.creditable, bool(old.hold), RANK[old.state]))
        releases = max(old.releases for old in before)  # each subscription counted its own
        for transfer in group:
            transfer.releases, transfer.updates = releases, 0
        if any(old.forwarded for old in before):
            change = "held" if old.hold and old.state != "reverted" else old.state
            last_id = messages.message_id(old.credit_key, change, old.releases if change == "held" else old.creditable)
            heard.append((group, change, old.creditable, last_id))
    queued = queue.states_of(inbox.db, [last_id for *_, last_id in heard]) if heard else {}
    for group, change, creditable, last_id in heard:
        lead = rules.lead(group)
        is_up_to_date = last_id in queued and (change, creditable) == (messages.change_of(lead), lead.creditable)
        if change == "held" or (lead.releases and change != "reverted"):
            last = _last_message(inbox, lead)
            was_held = jsontext.pick(last, "type") == "transfer.held"
            worth = [jsontext.pick(last, f"data.{name}") for name in ("creditable", "amount", "amount_raw")]
            is_up_to_date &= was_held == bool(lead.holds) and worth == [lead.creditable, lead.amount, lead.amount_raw]
            change = "held" if was_held else change
        for transfer in group:
            transfer.told = messages.summary(lead) if is_up_to_date else f"{change} in format 1"


def _last_message(inbox: Inbox, transfer: Transfer) -> object:
    """The latest hold, release or credit sent to the app, which may not be the present state: 0.1.0 dropped
    a hold whose id it had used and a release while forwarding was off, and released one subscription at a time."""
    occasions = [(change, number) for change in ("held", "released") for number in range(transfer.releases + 1)]
    ids = [messages.message_id(transfer.credit_key, *occasion) for occasion in (*occasions, ("final", True))]
    return jsontext.decode_or_text(format1.latest_message(inbox.db, ids))
