"""The settings that storing depends on. Each transaction reads them, so a change applies to the next event."""

from typing import NamedTuple

from wsctl import jsontext
from wsctl.store.database import Database
from wsctl.store.schema import check_format


class Policy(NamedTuple):
    options: dict[str, str]
    """The profile's settings that bear on reading and deciding."""
    forward_since: float | None
    """None until forwarding is first enabled. Pulled and imported events from before this are history."""
    restored_at: float | None
    """When the profile last came from a backup. The app may have been told more than the backup knows."""
    awaits_subscriptions: bool
    """Since the restore, the provider has not been asked which subscriptions are stopped."""
    awaits_sync: bool


def load(db: Database) -> Policy:
    meta: dict[str, str] = dict(db.query("SELECT name, value FROM meta WHERE name IN ?", ["format", *Policy._fields]))
    check_format(int(meta["format"]), db)  # a newer wsctl may have migrated the store under this process
    return Policy(
        options=jsontext.decode(meta.get("options", "{}").encode()),
        forward_since=float(meta["forward_since"]) if "forward_since" in meta else None,
        restored_at=float(meta["restored_at"]) if "restored_at" in meta else None,
        awaits_subscriptions="awaits_subscriptions" in meta,
        awaits_sync="awaits_sync" in meta,
    )


def set_forward_since(db: Database, since: float) -> None:
    db.set_meta("forward_since", since)


def note_restore(db: Database, now: float, can_sync: bool) -> None:
    db.set_meta("restored_at", now)
    db.set_meta("awaits_subscriptions", can_sync or None)
    db.set_meta("awaits_sync", can_sync or None)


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
