"""Bringing a profile that an earlier release wrote, or a restored backup, into service."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from wsctl.errors import Error
from wsctl.inbox.repository import listeners, policy, queue
from wsctl.inbox.upgrade import carry_over, count_old_transfers
from wsctl.profile import audit
from wsctl.profile.profile import Profile
from wsctl.progress import Progress
from wsctl.store import schema

if TYPE_CHECKING:
    from wsctl.providers.api import Api


def upgrade(profile: Profile, progress: Progress) -> None:
    """All or nothing: if it is cut short, the profile is still whole in its old format."""
    db = profile.db
    with db.transaction():
        if schema.is_current(db):  # Another process has upgraded it.
            return
        before = schema.format_version(db)
        schema.migrate(db)
        profile.settings = profile.settings  # The setter also stores the unsealed copy that format 2 added.
        with progress(f"Upgrading {profile.name}", count_old_transfers(profile)) as advance:
            carry_over(profile, advance)
        detail = f"from format {before} to {schema.format_version(db)}"
        audit.record(db, "profile.upgrade", profile.name or "", detail=detail)


def finish_restore(profile: Profile, progress: Progress) -> None:
    """The provider may know of stops and reversals that the backup lacks, so the next sync comes before any credit."""
    upgrade(profile, progress)
    policy.note_restore(profile.db, time.time(), can_sync=not profile.missing(profile.provider.needs_to_manage))
    queue.mark_unsent_as_known(profile.db)
    listeners.forget(profile.db)
    audit.record(profile.db, "profile.import", profile.name or "")


def learn_after_restore(profile: Profile, api_of: Callable[[Profile], "Api"]) -> str | None:
    """Ask which keys and subscriptions have ended since the backup. Returns the error's message, if any."""
    from wsctl.operations.stale_keys import retire_stale_keys
    from wsctl.operations.sync import learn_subscriptions

    try:
        if policy.load(profile.db).awaits_subscriptions:
            retire_stale_keys(profile, api := api_of(profile))
            learn_subscriptions(profile, api)
    except Error as error:
        return error.message
    return None
