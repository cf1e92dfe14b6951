"""What the provider's list of subscriptions tells the inbox: which addresses are ours, and which events came late."""

from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from wsctl import clock
from wsctl.inbox.backlog import up_to_date
from wsctl.inbox.batch import Batch
from wsctl.inbox.model import Inbox
from wsctl.inbox.repository import addresses, events, policy, transfers
from wsctl.inbox.repository.addresses import NetworkAddress
from wsctl.money.holds import STOPPED
from wsctl.money.model import Claim, SubscriptionStatus
from wsctl.providers.records import Watch


def learn(inbox: Inbox, watches: Sequence[Watch], *, complete: bool = False) -> None:
    """Store the subscriptions. `complete` means that the account has no others."""
    db, now = inbox.db, clock.now()
    with up_to_date(inbox):
        batch, places = Batch(inbox), dict[NetworkAddress, float]()
        for watch in watches:
            place = watch.address, watch.network
            places[place] = min(watch.created_at or now, places.get(place, now))
        batch.note_addresses(places)
        if looked_for := transfers.unknown_subscriptions(db) & {watch.id for watch in watches}:
            batch.load(seqs=transfers.held_seqs_of(db, looked_for))
        addresses.put_watches(db, watches)

        stopped = {watch.id: watch.stopped_at for watch in watches if watch.stopped}
        known = addresses.stops(db, stopped)
        newly_stopped = {name: at for name, at in stopped.items() if name not in known}
        addresses.add_stops(db, newly_stopped)
        if stop_times := {name: at for name, at in newly_stopped.items() if at is not None}:
            _hold_late_webhooks(batch, stop_times)
        if complete and batch.policy.awaits_subscriptions:
            _settle_unknown(batch, stopped)
            policy.note_subscriptions(db)
        batch.save()


def mark_drained(inbox: Inbox, subscription_ids: Collection[str]) -> None:
    """Record that the provider's feed has been read since these subscriptions were stopped. Every event from before the
    stop has then been fetched, so any new one counts as coming after it, and is held."""
    with inbox.db.transaction():
        addresses.mark_drained(inbox.db, subscription_ids)


def _hold_late_webhooks(batch: Batch, stop_times: dict[str, float]) -> None:
    """Hold the webhooks that arrived after a stop, but before wsctl learned of it."""
    found = events.pushed_since(batch.inbox.db, stop_times, min(stop_times.values()))
    late = {(name, event_id) for name, event_id, received_at in found if received_at > stop_times[name]}
    batch.load(event_ids=[event_id for _, event_id in late])
    _set_status(batch, lambda name, claim: "stopped" if (name, claim.event_id) in late else claim.subscription)


def _settle_unknown(batch: Batch, stopped: Collection[str]) -> None:
    def status(name: str, claim: Claim) -> SubscriptionStatus:
        if claim.subscription != "unknown":
            return claim.subscription
        return "stopped" if name in stopped else "active"

    batch.load(seqs=transfers.held_seqs(batch.inbox.db))
    _set_status(batch, status)


def _set_status(batch: Batch, status: Callable[[str, Claim], SubscriptionStatus]) -> None:
    for key, transfer in batch.transfers.items():
        claims = [replace(claim, subscription=status(transfer.subscription_id, claim)) for claim in transfer.claims]
        batch.transfers[key] = replace(transfer, claims=tuple(claims))
        late = [claim for claim in claims if claim.subscription == "stopped" and claim not in transfer.claims]
        events.mark_audit_only(batch.inbox.db, late, STOPPED)
