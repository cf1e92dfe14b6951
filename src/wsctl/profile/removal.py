"""Removing a profile. Its events are deleted only if the operator asks for that."""

from contextlib import closing, suppress

from wsctl.errors import CredentialError, InputError, UsageError
from wsctl.profile.home import Home, provider_of
from wsctl.profile.lifecycle import open_profile
from wsctl.profile.unlock import forget
from wsctl.profile.vault import lock_of
from wsctl.store import backlog
from wsctl.store.backlog_files import every_file_beside
from wsctl.store.database import Database
from wsctl.store.schema import format_version, tables
from wsctl.store.sqlite import Sqlite
from wsctl.words import counted


def events_to_delete(home: Home, name: str, delete_events: bool) -> int | None:
    """How many events `remove_profile` would destroy, or None if the file is too damaged to say."""
    if (db := _store_to_erase(home, name, delete_events)) is None:
        return None
    with closing(db):
        return _count_or_refuse(db, delete_events)


def remove_profile(home: Home, name: str, delete_events: bool) -> None:
    path, lock = home.existing(name), None
    backlog_files = every_file_beside(path) if delete_events else []
    if db := _store_to_erase(home, name, delete_events):
        with closing(db), db.transaction():
            _count_or_refuse(db, delete_events)
            with suppress(CredentialError):
                lock = lock_of(db)
            # Dropping `events` makes a running `listen` fail, instead of acknowledging into a deleted file.
            # SQLite keeps its other tables, so that the file is still a profile if this is interrupted.
            for table in ("events",) if isinstance(db, Sqlite) else tables(format_version(db)):
                db.query(f"DROP TABLE IF EXISTS {table}")
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
    for file in backlog_files:
        file.unlink(missing_ok=True)
    if lock:
        forget(lock)


def _store_to_erase(home: Home, name: str, delete_events: bool) -> Database | None:
    """A shared store is erased only with `delete_events`. Returns None for a damaged file."""
    try:
        local = Sqlite(home.existing(name))
        provider_of(local)
    except InputError as error:
        if error.code != "format_too_new":
            if delete_events:
                return None
            error.hint = "To remove it all the same, pass --delete-events."
        raise
    if delete_events and local.meta("store"):
        local.close()
        return open_profile(home, name).db
    return local


def _count_or_refuse(db: Database, delete_events: bool) -> int:
    count: int = db.value("SELECT count(*) FROM events") if db.has_table("events") else 0
    count += backlog.extent(db).events if db.has_table("backlog") else 0
    if count and not delete_events:
        hint = "Save them with `wsctl profile export`, then pass --delete-events."
        raise UsageError(f"The inbox holds {counted(count, 'event')}.", hint, code="inbox_not_empty")
    return count
