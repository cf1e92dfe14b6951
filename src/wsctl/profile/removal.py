"""Removing a profile, without losing an event unasked."""

from contextlib import closing, suppress

from wsctl.errors import CredentialError, InputError, UsageError
from wsctl.profile.home import Home, provider_of
from wsctl.profile.lifecycle import open_profile
from wsctl.profile.unlock import forget
from wsctl.profile.vault import lock_of
from wsctl.store.database import Database
from wsctl.store.schema import format_version, tables
from wsctl.store.sqlite import Sqlite
from wsctl.words import counted


def doomed_events(home: Home, name: str, delete_events: bool) -> int | None:
    """How many events `remove_profile` would destroy, or None if the file is too damaged to say."""
    if (db := _store_to_erase(home, name, delete_events)) is None:
        return None
    with closing(db):
        return _count(db, delete_events)


def remove_profile(home: Home, name: str, delete_events: bool) -> None:
    path, lock = home.existing(name), None
    if db := _store_to_erase(home, name, delete_events):
        with closing(db), db.transaction():
            _count(db, delete_events)
            with suppress(CredentialError):
                lock = lock_of(db)
            # A running `listen` must fail from now on, not acknowledge into a file that has no name.
            # A file keeps its other tables, so that it is still a profile if this is cut short.
            for table in ("events",) if isinstance(db, Sqlite) else tables(format_version(db)):
                db.query(f"DROP TABLE IF EXISTS {table}")
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
    if lock:
        forget(lock)


def _store_to_erase(home: Home, name: str, delete_events: bool) -> Database | None:
    """A shared store outlives one machine's profile, unless its events are to go too."""
    try:
        provider_of(local := Sqlite(home.existing(name)))
    except InputError as error:
        if delete_events and error.code != "format_too_new":
            return None
        error.hint = (
            error.hint if error.code == "format_too_new" else "To remove it all the same, pass --delete-events."
        )
        raise
    if delete_events and local.meta("store"):
        local.close()
        return open_profile(home, name).db
    return local


def _count(db: Database, delete_events: bool) -> int:
    count: int = db.value("SELECT count(*) FROM events") if db.has_table("events") else 0
    if count and not delete_events:
        hint = "Save them with `wsctl profile export`, then pass --delete-events."
        raise UsageError(f"The inbox holds {counted(count, 'event')}.", hint, code="inbox_not_empty")
    return count
