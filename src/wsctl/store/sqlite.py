"""SQLite through APSW, which bundles its own. Python's may predate 3.51.3, and could then lose a commit when
another connection checkpoints at that moment: https://sqlite.org/wal.html#walresetbug"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from shutil import disk_usage
from typing import Any

import apsw

from wsctl import clock, jsontext
from wsctl.errors import InputError, StoreUnavailable
from wsctl.store.database import LOCK_WAIT, Database, Row
from wsctl.store.identity import Identity

_PAGES_PER_LOG = 24_000
_CHECKPOINT_WAIT = 2
_DAMAGED = (apsw.CorruptError, apsw.NotADBError, UnicodeDecodeError)
_OUR_BUGS = (apsw.ConstraintError, apsw.BindingsError, apsw.ThreadingViolationError, apsw.ConnectionClosedError)


class Sqlite(Database):
    """One file, or memory for `path=None`. The file must exist, so a removed profile is never made anew.

    With `spill`, what outgrows the cache goes to a nameless temporary file.
    """

    serial_type = "INTEGER PRIMARY KEY"
    bytes_type = "BLOB"

    def __init__(
        self, path: Path | None, *, spill: bool = False, read_only: bool = False, identity: Identity | None = None
    ) -> None:
        self.path = path
        self.location = str(path or "memory")
        target = path.absolute().as_uri() if path else "" if spill else ":memory:"
        with self._translated():
            self._db = _connect(f"{target}?mode=ro" if read_only else target, identity)
        self._identity = identity or (Identity(path) if path else None)
        self._checkpoint_at, self._checkpoint_wait, self._busy_since = _PAGES_PER_LOG, 0.0, 0.0
        self._db.set_busy_handler(self._wait_for_lock)
        self._db.set_wal_hook(self._after_commit)

    def use_write_ahead_log(self) -> None:
        self.query("PRAGMA journal_mode = WAL")

    def query(self, sql: str, *params: object) -> list[Row]:
        with self._translated():
            return self._db.execute(_dialect(sql), _bound(params)).fetchall()

    def stream(self, sql: str, *params: object) -> Iterator[Row]:
        with self._translated():
            yield from self._db.execute(_dialect(sql), _bound(params))

    def each(self, sql: str, rows: Sequence[Row]) -> None:
        if rows:
            with self._translated():
                self._db.executemany(sql, rows)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        self.each(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})", rows)

    def transaction(self) -> AbstractContextManager[None]:
        return self._begin("BEGIN IMMEDIATE")

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        self.query("SAVEPOINT part")
        try:
            yield
        except Exception:
            self.query("ROLLBACK TO part; RELEASE part")
            raise
        self.query("RELEASE part")

    def snapshot(self) -> AbstractContextManager[None]:
        return self._begin("BEGIN")

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def expect_bulk(self) -> None:
        self.query("PRAGMA cache_size = -96000")

    def check_files(self) -> None:
        if self._identity:
            try:
                with self._translated():
                    self._identity.check(self._db)
            except StoreUnavailable:
                with suppress(apsw.Error, OSError):
                    self._identity.rescue_log(self._db)
                raise

    def compact(self) -> None:
        self.query("VACUUM")
        self._checkpoint(apsw.SQLITE_CHECKPOINT_TRUNCATE, self.lock_wait)

    def free_bytes(self) -> int | None:
        return disk_usage(self.path.parent).free if self.path and self.path.exists() else None

    def opener(self) -> Callable[[], Database]:
        assert self.path, "a store in memory has one connection"
        return partial(Sqlite, self.path.absolute(), identity=self._identity)

    def close(self) -> None:
        self._db.close()

    def _wait_for_lock(self, earlier_tries: int) -> bool:
        """SQLite's own handler soon sleeps 100 ms at a time, and misses the short pauses that other writers leave."""
        if not earlier_tries:
            self._busy_since = clock.monotonic()
        clock.sleep(0.002)
        if clock.monotonic() - self._busy_since < (self._checkpoint_wait or self.lock_wait):
            return True
        if self._checkpoint_wait:
            self._db.interrupt()
        return False

    def _after_commit(self, _db: apsw.Connection, _schema: str, pages_in_log: int) -> int:
        """This takes the place of SQLite's automatic checkpoint."""
        if pages_in_log < _PAGES_PER_LOG:
            self._checkpoint_at = _PAGES_PER_LOG
        elif pages_in_log >= self._checkpoint_at:
            self._checkpoint_at = pages_in_log + _PAGES_PER_LOG // 4
            self._checkpoint(apsw.SQLITE_CHECKPOINT_RESTART, _CHECKPOINT_WAIT)
        return apsw.SQLITE_OK

    def _checkpoint(self, mode: int, wait: float) -> None:
        """Copies all of the log, or none. If it fails, the log keeps the data, and a later commit tries again.

        Left to itself, SQLite copies what the readers allow, and counts those pages as done without syncing them. If
        the next sync of the main file failed, they would never be written again. So it is interrupted instead.
        """
        self._checkpoint_wait = wait
        with suppress(apsw.Error):
            self._db.wal_checkpoint(mode=mode)
        self._checkpoint_wait = 0

    @contextmanager
    def _begin(self, statement: str) -> Iterator[None]:
        if self._db.in_transaction:
            yield
            return
        try:
            self.check_files()
            self.query(statement)
            yield
            self.query("COMMIT")
            self.check_files()
        finally:
            if self._db.in_transaction:  # after some errors SQLite has rolled back by itself
                self.query("ROLLBACK")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except _OUR_BUGS:
            raise
        except _DAMAGED as error:
            hint = "Use a complete backup from `wsctl profile export`."
            raise InputError(f"{self.location} is damaged, or is not a wsctl profile: {error}.", hint) from None
        except (apsw.Error, OSError) as error:
            hint = "Check the disk's free space, the file's permissions, and what else is writing to it."
            raise StoreUnavailable(f"Cannot use {self.location}: {error}.", hint) from None


def _connect(target: str, identity: Identity | None) -> apsw.Connection:
    if identity:
        identity.check_files()
    db = apsw.Connection(target, apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_URI)
    db.set_busy_timeout(LOCK_WAIT * 1000)
    # FULL syncs the log at every commit. macOS needs fullfsync for a sync to reach the disk.
    db.execute(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = FAST;"
        "PRAGMA cache_size = -24000; PRAGMA journal_size_limit = 134217728"
    ).fetchall()
    return db


@cache
def _dialect(sql: str) -> str:
    return sql.replace(" IN ?", " IN (SELECT value FROM json_each(?))")


def _bound(params: Row) -> list[Any]:
    return [jsontext.encode(value).decode() if isinstance(value, list) else value for value in params]
