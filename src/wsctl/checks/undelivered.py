"""Which of a provider's failed deliveries are money that the inbox lacks."""

from collections.abc import Iterable, Iterator

from wsctl.batches import batched
from wsctl.inbox.repository import events
from wsctl.providers.capabilities import DeliveriesApi
from wsctl.providers.records import Delivery
from wsctl.store.database import Database


def compared_with_inbox(db: Database, api: DeliveriesApi, found: Iterable[Delivery]) -> Iterator[tuple[Delivery, bool]]:
    """Each delivery, and whether the inbox lacks an event of it that matters."""
    for some in batched(found, 500):
        known = {event.event_id for event in events.summaries(db, [delivery.event_id or "" for delivery in some])}
        yield from ((d, d.event_id not in known and not api.harmless_if_dead(d)) for d in some)
