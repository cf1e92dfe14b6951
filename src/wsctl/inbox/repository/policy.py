"""The switches that filing depends on. Each transaction reads them, so a change applies to the very next event."""

from typing import NamedTuple

from wsctl import jsontext
from wsctl.store.database import Database
from wsctl.store.schema import check_format


class Policy(NamedTuple):
    options: dict[str, str]
    """The profile's settings that bear on reading and deciding."""
    forward_since: float | None
    """None until forwarding is first enabled. Pulled and imported events from before this are history."""
    restored: bool
    """The profile came from a backup, and the provider has not been asked since."""


def load(db: Database) -> Policy:
    names = ["format", "options", "forward_since", "restored"]
    meta: dict[str, str] = dict(db.query("SELECT name, value FROM meta WHERE name IN ?", names))
    check_format(int(meta["format"]), db)  # a newer wsctl may have migrated the store under this process
    since = meta.get("forward_since")
    return Policy(
        jsontext.decode(meta.get("options", "{}").encode()), float(since) if since else None, "restored" in meta
    )


def set_forward_since(db: Database, since: float) -> None:
    db.set_meta("forward_since", since)


def set_restored(db: Database, restored: bool) -> None:
    db.set_meta("restored", restored or None)


def last_sync_at(db: Database) -> float | None:
    moment = db.meta("last_sync")
    return float(moment) if moment else None


def set_last_sync(db: Database, started_at: float) -> None:
    db.set_meta("last_sync", started_at)
