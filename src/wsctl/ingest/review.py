"""Comparing the inbox with the provider's records of a period, in both directions."""

from collections.abc import Iterator
from typing import NamedTuple

from wsctl import clock
from wsctl.batches import batched
from wsctl.inbox.repository import confirmations, events, transfers
from wsctl.inbox.repository.confirmations import UnconfirmedDeposit
from wsctl.inbox.rulings import hold_once, lift_own_holds
from wsctl.inbox.tally import Tally
from wsctl.ingest.sync import PageWriter
from wsctl.money.model import NOT_AT_PROVIDER
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.capabilities import DeliveriesApi
from wsctl.providers.records import Delivery
from wsctl.times import within

_PLAUSIBLE_FORGERIES = 10
"""If more deposits than this are absent and none was ever confirmed, the API key is probably another account's."""
_DELIVERIES_REACH = 7 * 86400
"""No document says how long deliveries are listed, so an older event's absence from them proves nothing."""


class Review(NamedTuple):
    absent: list[str]
    """Deposits that came by webhook, that the provider has no record of, and that nobody has released or rejected."""
    is_other_account: bool
    out_of_reach: list[str]
    """Unconfirmed deposits that are older than the provider's records."""
    lost: list[Delivery]
    """Delivered events that the inbox lacks, and whose money no feed reports."""


def review(profile: Profile, api: Api, since: float | None) -> Review:
    db, started = profile.db, clock.now()
    # List them before asking the provider, so that a deposit which arrives meanwhile does not count as absent.
    pushed = confirmations.unconfirmed(db, since or 0)

    def unconfirmed() -> Iterator[UnconfirmedDeposit]:
        for chunk in batched(pushed, 5000):
            confirmed = confirmations.confirmed_among(db, [deposit.id for deposit in chunk])
            yield from (deposit for deposit in chunk if deposit.id not in confirmed)

    # How far back the provider's records go. If the operator has accepted that events expired from the feed unread, the
    # records before that moment are incomplete too.
    reach = max([started - api.records_reach, *(gap.accepted_at for gap in profile.cursors.gaps())])

    def askable() -> list[str]:
        return [name for name, status, at in unconfirmed() if at >= reach and status not in api.webhook_only_types]

    PageWriter(profile, Tally()).store_all(api.review(since, askable))
    lost = _compare_deliveries(profile, api.require(DeliveriesApi), since) if api.webhook_only_types else []
    absent, out_of_reach = list[str](), list[str]()
    for name, status, received_at in unconfirmed():
        limit = started - _DELIVERIES_REACH if status in api.webhook_only_types else reach
        (absent if received_at >= limit else out_of_reach).append(name)
    if len(absent) > _PLAUSIBLE_FORGERIES and not confirmations.has_any(db):
        return Review(absent, True, out_of_reach, lost)
    hold_once(profile, {*absent}, NOT_AT_PROVIDER)
    doubted = (*transfers.find(db, held=True), *transfers.disputed(db))
    held = {t.id for t in doubted if any(hold.code == "not_at_provider" for hold in (*t.holds, *t.disputes))}
    if shown := confirmations.confirmed_among(db, [*held]):
        lift_own_holds(profile, shown, NOT_AT_PROVIDER, "the provider's records have it now")
    return Review([name for name in absent if name in held], False, out_of_reach, lost)


def _compare_deliveries(profile: Profile, api: DeliveriesApi, since: float | None) -> list[Delivery]:
    """Deliveries are the only record of webhook-only events. Returns the delivered ones that the inbox lacks."""
    listed = {d.event_id or "": d for d in api.deliveries() if api.type_of(d) in api.webhook_only_types}
    stored = events.summaries(profile.db, listed)
    with profile.db.transaction():
        confirmations.confirm(profile.db, {event.transfer_id for event in stored if event.transfer_id})
    for event in stored:
        listed.pop(event.event_id, None)
    return [d for d in listed.values() if d.status == "delivered" and within(d.moment, since, None)]
