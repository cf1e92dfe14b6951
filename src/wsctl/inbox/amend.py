"""What an operator may change in the inbox: holds, quarantine, and stopped subscriptions."""

import time
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from wsctl.batches import batched
from wsctl.errors import UsageError
from wsctl.inbox import queries, states
from wsctl.inbox.intake import Arrival, take_in
from wsctl.inbox.ledger import Ledger
from wsctl.inbox.records import SELECT_EVENTS, StoredEvent, update_transfers
from wsctl.inbox.states import Transfer
from wsctl.profile.profile import Profile
from wsctl.providers.events import Event, Reader


def read_again(reader: Reader, event: StoredEvent) -> Event:
    return reader.read(event.body, pulled=event.headers is None)


def preview_release(profile: Profile, held: list[Transfer], use: int | None) -> list[Transfer]:
    """The transfers as they would be without their holds. `use` is the `seq` of the event that is right."""
    gone = {transfer.credit_key for transfer in queries.transfers(profile.db, ids=[held[0].id], state="reverted")}
    if any(transfer.credit_key in gone and transfer.state != "reverted" for transfer in held):
        raise UsageError("Another subscription saw this money reverted, and a reversal cannot be released.")
    after = [replace(transfer, hold=None, releases=transfer.releases + 1) for transfer in held]
    if use is not None:
        events = (event for transfer in held for event in queries.events_of(profile.db, transfer))
        stage = next((read_again(profile.reader(), event).stage for event in events if event.seq == use), None)
        if stage is None:
            raise UsageError(f"The transfer has no event with seq {use}.", "See `wsctl transfers show`.")
        for transfer in after:
            states.adopt(transfer, stage)
    if any(states.contradiction(a, b) for a in after for b in after if a.credit_key == b.credit_key):
        raise UsageError("The subscriptions disagree about this money.", "Say which event is right with --use SEQ.")
    return after


def release(profile: Profile, held: list[Transfer], after: list[Transfer]) -> None:
    with profile.db.transaction():
        if any(transfer not in [*queries.transfers(profile.db, ids=[transfer.id])] for transfer in held):
            raise UsageError("The transfer has changed meanwhile.", "Look at it again.", code="changed")
        update_transfers(profile.db, after)
        ledger = Ledger(profile.db, profile.provider.name, [transfer.id for transfer in after])
        for transfer in filter(None, (ledger.get(t.id, t.subscription_id) for t in after)):
            ledger.announce_release(transfer, time.time())
        ledger.save()


def reprocess(profile: Profile) -> Counter[str]:
    """Read quarantined events again, and let the profile's present options settle more transfers. None is unsettled."""
    db, reader, counts = profile.db, profile.reader(), Counter[str]()
    quarantined = db.query("SELECT seq FROM events WHERE state = 'quarantined' AND state <> 'accepted' ORDER BY seq")
    for (seq,) in quarantined:
        with db.transaction():
            for row in db.query(f"{SELECT_EVENTS} WHERE seq = ? AND state = 'quarantined'", seq):
                old = StoredEvent(*row)
                event = read_again(reader, old)
                if event.state == "quarantined":
                    counts["quarantined"] += 1
                    continue
                db.query("DELETE FROM events WHERE seq = ?", seq)
                take_in(
                    db,
                    profile.provider.name,
                    [Arrival(event, old.body, old.source, old.received_at, old.path, old.headers)],
                )
                counts["recovered"] += 1
    unsettled = """SELECT id, subscription_id FROM transfers WHERE releases = 0 AND (state = 'pending'
        OR (state = 'final' AND direction = 'in' AND NOT payable AND testnet IS NOT TRUE))"""
    for owners in batched(db.query(unsettled), 200):
        counts["transfers_changed"] += _reconsider(profile, reader, owners)
    return counts


def _reconsider(profile: Profile, reader: Reader, owners: list[tuple[str, ...]]) -> int:
    changed = 0
    with profile.db.transaction():
        ledger = Ledger(profile.db, profile.provider.name, [owner[0] for owner in owners])
        for transfer in filter(None, (ledger.get(*owner) for owner in owners)):
            before, latest = (transfer.state, transfer.payable), 0.0
            for event in queries.events_of(profile.db, transfer):
                if stage := read_again(reader, event).stage:
                    states.absorb(transfer, stage)
                    latest = max(latest, event.dated_at)
            if (transfer.state, transfer.payable) != before:
                changed += 1
                ledger.changed(transfer, latest)
        ledger.save()
    return changed


def mark_stopped(profile: Profile, subscription_ids: Iterable[str]) -> None:
    """From now on, a new event of these subscriptions is only audited, and holds its transfer."""
    with profile.db.transaction():
        sql = "INSERT INTO stopped_subscriptions VALUES (?) ON CONFLICT DO NOTHING"
        profile.db.each(sql, [(name,) for name in subscription_ids])
