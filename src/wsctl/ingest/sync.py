"""Pulling what the webhooks missed. A page and its cursor commit together, so a crash skips nothing."""

from collections.abc import Callable, Iterable, Mapping

from wsctl import clock
from wsctl.errors import CursorExpired, Unsupported
from wsctl.forwarding import sending
from wsctl.inbox import subscriptions
from wsctl.inbox.backlog import up_to_date
from wsctl.inbox.intake import IncomingEvent, ingest, pulled
from wsctl.inbox.repository import confirmations, events, policy, transfers
from wsctl.inbox.tally import Tally
from wsctl.ingest.stale_keys import retire_stale_keys
from wsctl.profile.cursors import cursor_name
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.capabilities import CoverageApi
from wsctl.providers.records import FeedPage, Watch

_REREAD_EVERY, _REREAD_SPAN = 3600, 3 * 86400


class Synced(Tally):
    unknown_to_provider: list[str] = []
    """Pending transfers that could not be refreshed."""
    gap_accepted: bool = False
    retired_keys: list[str] = []
    """Ids of stored webhook keys that the provider no longer signs with."""
    profile: str | None = None


def sync(
    profile: Profile,
    api: Api,
    filters: Mapping[str, str] | None = None,
    *,
    accept_gap: bool = False,
    advance: Callable[[int], None] = lambda events: None,
) -> Synced:
    filters = filters or {}
    if unsupported := [name for name in filters if name not in api.feed_filters]:
        raise Unsupported(f"{profile.provider.title}'s feed has no filter {unsupported[0]}.")
    profile.require(profile.provider.needs_to_manage)
    started, result = clock.now(), Synced(retired_keys=retire_stale_keys(profile, api), profile=profile.name)
    watches = learn_subscriptions(profile, api)  # This comes first, so that no sweep or late payment is credited.
    note_mentions(profile)
    while True:
        try:
            if _pull(profile, api, filters, result, advance):
                break
        except CursorExpired as expired:
            if not accept_gap or not expired.earliest or result.gap_accepted:
                raise
            profile.cursors.skip_gap(cursor_name(filters), expired.earliest)
            result.gap_accepted = True
    if api.changes_old_records:
        _read_recent_again(profile, api, started, result)
    all_refused = result.unknown_to_provider and not result.read  # The credentials may be another account's.
    if not filters and not all_refused:
        # From here on, events of these stopped subscriptions count as late, and are held. So this comes after the pull,
        # which fetched what they saw while they were active.
        subscriptions.mark_drained(profile, [watch.id for watch in watches if watch.stopped])
        with profile.db.transaction():
            policy.set_last_sync(profile.db, started)
    if not filters:
        policy.stop_awaiting_sync(profile.db)
    return result


def learn_subscriptions(profile: Profile, api: Api) -> list[Watch]:
    watches = api.watches() if isinstance(api, CoverageApi) else []
    subscriptions.learn(profile, watches, complete=True)
    return watches


def look_up_subscriptions(profile: Profile, api: Api) -> None:
    """Ask the provider about only those subscriptions that held transfers name, and that the inbox does not know."""
    if isinstance(api, CoverageApi) and (unknown := transfers.unknown_subscriptions(profile.db)):
        subscriptions.learn(profile, api.watches(unknown))


def _pull(
    profile: Profile, api: Api, filters: Mapping[str, str], result: Synced, advance: Callable[[int], None]
) -> bool:
    """Returns False if another process moved the cursor, and reading must go on from there."""
    db, name, writer = profile.db, cursor_name(filters), PageWriter(profile, result)
    cursor = profile.cursors.get(name)
    for page in api.feed(filters, cursor, lambda: [*transfers.unsettled_ids(db), *confirmations.mentioned(db)]):
        incoming = writer.incoming(page)
        with up_to_date(profile):
            writer.store(page, incoming)
            kept_cursor = page.cursor is None or profile.cursors.advance(name, cursor, page.cursor)
        result.unknown_to_provider += page.unknown
        advance(len(page.rows))
        if not kept_cursor:
            return False
        cursor = page.cursor or cursor
    return True


class PageWriter:
    """Stores the pages of one run. Forwarding waits for the last page, since a later one may hold a reversal."""

    def __init__(self, profile: Profile, tally: Tally) -> None:
        self._profile, self._tally, self._reader, self._is_deferred = profile, tally, profile.reader(), False

    def incoming(self, page: FeedPage) -> list[IncomingEvent]:
        now = clock.now()
        return [pulled(self._reader, row, "sync", now) for row in page.rows]

    def store(self, page: FeedPage, incoming: list[IncomingEvent]) -> None:
        db, stages = self._profile.db, (arrival.event.stage for arrival in incoming)
        with up_to_date(self._profile):
            self._tally.add(ingest(self._profile, incoming) if incoming else [])
            confirmations.confirm(db, {s.id for s in stages if s and s.state != "pending"})
            if page.has_more:
                sending.defer(db)
            elif self._is_deferred:
                sending.resume(db)
        self._is_deferred = page.has_more

    def store_all(self, pages: Iterable[FeedPage]) -> None:
        for page in pages:
            self.store(page, self.incoming(page))


def note_mentions(profile: Profile) -> None:
    """Find the transfers that new events name, and that the inbox lacks.

    Events from before forwarding began are skipped, since the app has credited their transfers by other means.
    """
    db, reader = profile.db, profile.reader()
    if reader.mentioning_type:
        after, last, since = int(db.meta("mentions_read") or 0), events.last_seq(db), policy.load(db).forward_since
        bodies = events.bodies_between(db, reader.mentioning_type, after, last, since or 0)
        named = {name for body in bodies for name in reader.mentions(body)}
        with db.transaction():
            confirmations.mention(db, named)
            confirmations.forget_fetched_mentions(db)
            db.set_meta("mentions_read", last)


def _read_recent_again(profile: Profile, api: Api, now: float, result: Synced) -> None:
    """Read the last few days again once an hour, to find a reversal whose webhook was lost."""
    db = profile.db
    if abs(now - (last := float(db.meta("last_reread") or now))) > _REREAD_EVERY:
        PageWriter(profile, result).store_all(api.review(now - _REREAD_SPAN, list))
        last = now
    with db.transaction():
        db.set_meta("last_reread", last)
