"""The settings that storing depends on. Each transaction reads them, so a change applies to the next event."""

from typing import NamedTuple

from wsctl import jsontext
from wsctl.inbox.repository.transfers import last_credited_moment
from wsctl.store.database import Database
from wsctl.store.schema import check_format


class Policy(NamedTuple):
    options: dict[str, str]
    """The profile's settings that bear on reading and deciding."""
    forward_since: float | None
    """None until forwarding is first enabled. Pulled and imported events from before this time are stored, and do not
    cause a message about a transfer that the app has never heard of."""
    restored_at: float | None
    """When the profile last came from a backup. The app may have been told more than the backup knows."""
    awaits_subscriptions: bool
    """Since the restore, the provider has not been asked which subscriptions are stopped."""
    awaits_sync: bool
    awaits_comparison: bool
    """Since the restore, `reconcile --against` has not compared the profile with the app's own records."""
    has_api_key: bool
    made_up_subscriptions: str | None
    """In a sandbox's profile: the start of the ids that `trigger` and `smoke` make up, and that no API lists."""

    def looks_up(self, subscription_id: str) -> bool:
        """Whether a webhook must wait until the provider's API has shown this subscription."""
        is_made_up = self.made_up_subscriptions and subscription_id.startswith(self.made_up_subscriptions)
        return self.has_api_key and not is_made_up


def load(db: Database) -> Policy:
    sql = """SELECT name, value FROM meta WHERE name IN ?
        UNION ALL SELECT 'has_api_key', '' FROM sealed WHERE name = 'credential/api-key'"""
    meta: dict[str, str] = dict(db.query(sql, ["format", *Policy._fields]))
    check_format(int(meta["format"]), db)  # a newer wsctl may have migrated the store under this process
    return Policy(
        options=jsontext.decode(meta.get("options", "{}").encode()),
        forward_since=float(meta["forward_since"]) if "forward_since" in meta else None,
        restored_at=float(meta["restored_at"]) if "restored_at" in meta else None,
        awaits_subscriptions="awaits_subscriptions" in meta,
        awaits_sync="awaits_sync" in meta,
        awaits_comparison="awaits_comparison" in meta,
        has_api_key="has_api_key" in meta,
        made_up_subscriptions=meta.get("made_up_subscriptions"),
    )


def set_forward_since(db: Database, since: float) -> None:
    db.set_meta("forward_since", since)


def note_restore(db: Database, now: float, can_sync: bool) -> None:
    db.set_meta("restored_at", now)
    db.set_meta("awaits_subscriptions", can_sync or None)
    db.set_meta("awaits_sync", can_sync or None)
    db.set_meta("awaits_comparison", load(db).forward_since is not None or None)


def note_comparison(db: Database, since: float) -> None:
    """A comparison counts only if its period reaches back to the credits that the backup had."""
    if (restored_at := load(db).restored_at) and since <= (last_credited_moment(db, restored_at) or restored_at):
        with db.transaction():
            db.set_meta("awaits_comparison", None)


def accept_made_up_subscriptions(db: Database, prefix: str) -> None:
    db.set_meta("made_up_subscriptions", prefix)


def note_subscriptions(db: Database) -> None:
    db.set_meta("awaits_subscriptions", None)


def last_sync_at(db: Database) -> float | None:
    moment = db.meta("last_sync")
    return float(moment) if moment else None


def set_last_sync(db: Database, started_at: float) -> None:
    db.set_meta("last_sync", started_at)


def stop_awaiting_sync(db: Database) -> None:
    with db.transaction():
        db.set_meta("awaits_sync", None)
