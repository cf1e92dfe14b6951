"""What `reconcile` does before it reports: it syncs, and holds the deposits that the provider lacks."""

from dataclasses import dataclass, field

from wsctl.errors import Error, outcome_of
from wsctl.inbox.repository import events
from wsctl.ingest.review import Review, review
from wsctl.ingest.sync import Synced, sync
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api


@dataclass
class Reconciled:
    """A step that failed has its error in place of its result."""

    synced: Synced | Error
    reviewed: Review | Error | None = None
    recovered: list[str] = field(default_factory=list)
    """The events that no webhook had brought."""
    is_complete: bool = False
    """Whether the inbox now has everything that the provider has."""


def reconcile(profile: Profile, api: Api, since: float | None) -> Reconciled:
    before = events.last_seq(profile.db)
    if isinstance(synced := outcome_of(lambda: sync(profile, api)), Error):
        return Reconciled(synced)
    reviewed = outcome_of(lambda: review(profile, api, since))
    is_complete = isinstance(reviewed, Review) and not api.feed_note
    return Reconciled(synced, reviewed, events.synced_after(profile.db, before), is_complete)
