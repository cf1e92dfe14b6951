"""The stored format. A released migration is never edited: a change is a new one at the end."""

from collections.abc import Callable

from wsctl.errors import InputError
from wsctl.store.database import Database
from wsctl.store.migrations import format1, format2, format3

MIGRATIONS: list[Callable[[Database], None]] = [format1.apply, format2.apply, format3.apply]


def check_format(version: int, db: Database) -> None:
    if version > len(MIGRATIONS):
        message = f"{db.location} has format {version}, and this wsctl reads up to {len(MIGRATIONS)}."
        raise InputError(message, "Upgrade wsctl. Nothing was changed.", code="format_too_new")


def format_version(db: Database) -> int:
    version = int(db.meta("format") or 0) if db.has_table("meta") else 0
    check_format(version, db)
    return version


def is_current(db: Database) -> bool:
    return format_version(db) == len(MIGRATIONS)


def migrate(db: Database, to: int | None = None) -> None:
    """Bring the store's tables to a format, by default today's. It is all or nothing."""
    with db.without_deadline(), db.transaction():
        for version in range(format_version(db), to or len(MIGRATIONS)):
            MIGRATIONS[version](db)
            db.set_meta("format", version + 1)


def tables(version: int) -> dict[str, list[str]]:
    """The columns of each table in a format."""
    from contextlib import closing

    from wsctl.store.sqlite import Sqlite

    with closing(Sqlite(None)) as model:
        migrate(model, version)
        names = model.column("SELECT name FROM sqlite_master WHERE type = 'table'")
        return {name: model.column("SELECT name FROM pragma_table_info(?)", name) for name in names}
