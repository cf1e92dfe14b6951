"""Pulling what the webhooks missed. A page and its cursor commit together, so a kill skips nothing."""

import time
from collections.abc import Callable, Mapping

from wsctl.errors import CursorExpired, UsageError
from wsctl.inbox import outbox, subscriptions
from wsctl.inbox.intake import pulled, take_in
from wsctl.inbox.repository import policy, transfers
from wsctl.inbox.tally import Tally
from wsctl.operations.stale_keys import retire_stale_keys
from wsctl.profile.cursors import cursor_name
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api


class Synced(Tally):
    unknown_to_provider: list[str] = []
    """Pending transfers that could not be refreshed."""
    gap_accepted: bool = False
    retired_keys: list[str] = []
    """Ids of stored webhook keys that the provider no longer signs with."""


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
        raise UsageError(f"{profile.provider.title}'s feed has no filter {unsupported[0]}.", code="unsupported")
    profile.require(profile.provider.needs_to_manage)
    started, result = time.time(), Synced(retired_keys=retire_stale_keys(profile, api))
    watches = api.watches()
    subscriptions.learn(profile, watches, complete=True)  # first, so that a sweep or a late payment is never credited
    while True:
        try:
            if _pull(profile, api, filters, result, advance):
                break
        except CursorExpired as expired:
            if not accept_gap or not expired.earliest or result.gap_accepted:
                raise
            profile.cursors.skip_gap(cursor_name(filters), expired.earliest)
            result.gap_accepted = True
    all_refused = result.unknown_to_provider and not result.read  # that may be a wrong account, not a sync
    if not filters and not all_refused:
        # Only now, so that what a subscription saw before it was stopped is not held.
        subscriptions.mark_drained(profile, [watch.id for watch in watches if watch.stopped])
        with profile.db.transaction():
            policy.set_last_sync(profile.db, started)
    if not filters:
        policy.stop_awaiting_sync(profile.db)
    return result


def _pull(
    profile: Profile, api: Api, filters: Mapping[str, str], result: Synced, advance: Callable[[int], None]
) -> bool:
    """False if another process moved the cursor, and reading must go on from there."""
    name, reader = cursor_name(filters), profile.reader()
    cursor = profile.cursors.get(name)
    is_deferred = False
    for page in api.feed(filters, cursor, lambda: transfers.unsettled_ids(profile.db)):
        now = time.time()
        arrivals = [pulled(reader, row, "sync", now) for row in page.rows]
        with profile.db.transaction():
            outcomes = take_in(profile, arrivals) if arrivals else []
            ours = page.cursor is None or profile.cursors.advance(name, cursor, page.cursor)
            if page.has_more:
                outbox.defer(profile.db)
            elif is_deferred:
                outbox.resume(profile.db)
        is_deferred = page.has_more
        result.add(outcomes)
        result.unknown_to_provider += page.unknown
        advance(len(arrivals))
        if not ours:
            return False
        cursor = page.cursor or cursor
    return True
