"""Bringing a profile that an earlier release wrote, or a restored backup, into service."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from wsctl import clock
from wsctl.errors import Error, StoreUnavailable, UsageError
from wsctl.inbox.policy.assets import described_change
from wsctl.inbox.repository import format1, listeners, policy, queue, transfers
from wsctl.inbox.upgrade import from_format1, from_format2
from wsctl.profile import audit
from wsctl.profile.profile import Profile
from wsctl.progress import Progress
from wsctl.store import schema

if TYPE_CHECKING:
    from wsctl.providers.api import Api


def upgrade(profile: Profile, progress: Progress) -> None:
    """Upgrade the store's format in one transaction, so that an interruption leaves it whole in the old format."""
    db = profile.db
    with db.without_deadline(), db.transaction():
        if schema.is_current(db):  # Another process has upgraded it.
            return
        before = schema.format_version(db)
        _migrate(profile)
        profile.settings = profile.settings  # The setter also stores the unsealed copy that format 2 added.
        with progress(f"Upgrading {profile.name}", 2 * format1.count(db) + transfers.count(db)) as advance:
            if before == 1:
                from_format1.carry_over(profile, advance)
            for asset, reason in from_format2.carry_over(profile, advance):
                audit.record(db, "assets.set", f"{asset.network} {asset.asset}", reason, described_change(asset))
        detail = f"from format {before} to {schema.format_version(db)}"
        audit.record(db, "profile.upgrade", profile.name or "", detail=detail)


def _migrate(profile: Profile) -> None:
    try:
        schema.migrate(profile.db)
    except StoreUnavailable as error:
        raise _obstacle(error.message, profile.db.location) or error from None


def _obstacle(message: str, location: str) -> UsageError | None:
    """Explains an engine's error, if an operator's own table or view caused it."""
    if re.search(r'\bledger"? already exists', message):
        return UsageError(
            "You have a table or view named `ledger`, and the upgrade needs that name. Nothing was changed.",
            f"Rename or drop yours in {location}, and run this command again.",
            code="name_in_the_way",
        )
    # Format 2 drops columns. SQLite names the first view in the way. PostgreSQL names each, before those built on it.
    views = [("view", _quoted(name)) for name in re.findall(r"error in view (.+?) after drop column", message)]
    views += dict.fromkeys(re.findall(r'(materialized view|view) ((?:"[^"]*"|[^\s"])+) depends on', message))
    if not views:
        return None
    drops = ", ".join(f"`DROP {kind.upper()} {name}`" for kind, name in reversed(views))
    return UsageError(
        f"Your view {views[0][1]} uses a column of `transfers` that the upgrade removes: step, coordinates, event_ids "
        "or forwarded. Nothing was changed.",
        f"In {location}, run {drops}. Run this command again, and then make the view anew without those columns.",
        code="view_in_the_way",
    )


def _quoted(name: str) -> str:
    return name if name.isidentifier() else '"{}"'.format(name.replace('"', '""'))


def finish_restore(profile: Profile, progress: Progress) -> None:
    """The provider may know of stops and reversals that the backup lacks, so the next sync comes before any credit."""
    upgrade(profile, progress)
    policy.note_restore(profile.db, clock.now(), can_sync=not profile.missing(profile.provider.needs_to_manage))
    queue.mark_unsent_as_known(profile.db)
    listeners.forget(profile.db)
    audit.record(profile.db, "profile.import", profile.name or "")


def learn_after_restore(profile: Profile, api_of: Callable[[Profile], "Api"]) -> str | None:
    """Ask which keys and subscriptions have ended since the backup. Returns the error's message, if any."""
    from wsctl.ingest.stale_keys import retire_stale_keys
    from wsctl.ingest.sync import learn_subscriptions

    try:
        if policy.load(profile.db).awaits_subscriptions:
            retire_stale_keys(profile, api := api_of(profile))
            learn_subscriptions(profile, api)
    except Error as error:
        return error.message
    return None
