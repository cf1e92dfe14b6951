"""Exporting a profile as one file that a passphrase opens anywhere, and importing it into either engine."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from wsctl.batches import batched
from wsctl.errors import InputError, StoreUnavailable, UsageError
from wsctl.files import private_file
from wsctl.profile.home import Home, provider_of
from wsctl.profile.lifecycle import create, initialise
from wsctl.profile.profile import Profile
from wsctl.profile.unlock import Lock, Method, Unlocker, from_environment
from wsctl.profile.vault import Vault
from wsctl.store import backlog
from wsctl.store.database import Database
from wsctl.store.schema import format_version, tables
from wsctl.store.sqlite import Sqlite

Counts = dict[str, int]
_META_NOT_COPIED = ("format", "provider", "data_key", "store")


def export_profile(profile: Profile, path: Path) -> Counts:
    lock, key = _export_unlocker().new_lock("passphrase")
    with private_file(path, replace=False) as draft, closing(Sqlite(draft)) as target, target.transaction():
        # The files are read first: a webhook that is decided meanwhile is then there twice, and not missing.
        waiting = backlog.rows_for_files(profile.db)
        counts = _copy(profile.vault, target, lock, key)[1]
        target.insert("backlog", ("at", "events", "data"), waiting)
        return counts


def import_profile(
    home: Home,
    name: str,
    path: Path,
    store: str | None,
    unlocker: Unlocker,
    method: Method | None,
    finish: Callable[[Profile], None],
) -> Counts:
    """`finish` gets the copy before it commits, still in the backup's format. The backup is only read."""
    if not path.is_file():
        raise InputError(f"Cannot read {path}: no such file.")
    counts: Counts = {}

    def refuse(db: Database) -> None:
        raise UsageError(f"{db.location} already holds a profile.", "Choose another name.", code="exists")

    def fill(db: Database, lock: Lock, key: bytes) -> None:
        copy, copied = _copy(vault, db, lock, key)
        counts.update(copied)
        finish(Profile(name, provider, copy))

    with closing(Sqlite(path, read_only=True)) as source:
        provider = provider_of(source)
        if source.meta("store"):
            raise InputError(f"{path} only points to a PostgreSQL store.", "Make a backup with `wsctl profile export`.")
        vault = Vault.unlock(source, _export_unlocker())
        create(home, name, provider, store, unlocker, method, fill, refuse)
    return counts


def _export_unlocker() -> Unlocker:
    return Unlocker("WSCTL_EXPORT", "Passphrase of the export", from_environment("WSCTL_PASSPHRASE"))


def _copy(vault: Vault, target: Database, lock: Lock, key: bytes) -> tuple[Vault, Counts]:
    source, counts = vault.db, {}
    with source.snapshot():
        version = format_version(source)
        initialise(target, provider_of(source), version)
        copy = vault.reseal(target, lock, key)
        for name, value in source.query("SELECT name, value FROM meta"):
            if name not in _META_NOT_COPIED:
                target.set_meta(name, value)
        for table, columns in tables(version).items():
            if table == "meta":
                continue
            if table != "sealed":
                for rows in batched(source.stream(f"SELECT {', '.join(columns)} FROM {table}"), 1000):
                    target.insert(table, columns, rows)
                if "seq" in columns:
                    target.resume_numbering(table)
            counts[table] = source.value(f"SELECT count(*) FROM {table}")
            copied = target.value(f"SELECT count(*) FROM {table}")
            if copied != counts[table]:
                raise StoreUnavailable(
                    f"Only {copied} of {counts[table]} rows of {table} were copied. Nothing was kept."
                )
    return copy, counts
