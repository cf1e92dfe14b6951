import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from pathlib import Path

from wsctl import jsontext
from wsctl.errors import InputError, StoreUnavailable
from wsctl.store.database import LOCK_WAIT, Database, Row

# sqlite3 searches each value of these types for an adapter. Finding one at once makes binding twice as fast.
sqlite3.register_adapter(type(None), dict[None, None]().get)
sqlite3.register_adapter(bool, int)
sqlite3.register_adapter(bytes, bytes.__bytes__)


class Sqlite(Database):
    """One file, or memory for `path=None`. The file must exist, so a removed profile is never made anew.

    With `spill`, what outgrows the cache goes to a nameless temporary file.
    """

    column_types = {"serial": "INTEGER PRIMARY KEY", "bytes": "BLOB"}

    def __init__(self, path: Path | None, *, spill: bool = False) -> None:
        self.path = path
        self.location = str(path or "memory")
        target = f"{path.absolute().as_uri()}?mode=rw" if path else "" if spill else ":memory:"
        with self._translated():
            self._db = sqlite3.connect(
                target, uri=True, timeout=LOCK_WAIT, isolation_level=None, check_same_thread=False
            )
            # FULL syncs the log at every commit. macOS needs fullfsync for a sync to reach the disk.
            self._db.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = FAST;"
                "PRAGMA cache_size = -24000; PRAGMA wal_autocheckpoint = 24000;"
                "PRAGMA journal_size_limit = 134217728"
            )

    def use_write_ahead_log(self) -> None:
        self.query("PRAGMA journal_mode = WAL")

    def query(self, sql: str, *params: object) -> list[Row]:
        with self._translated():
            return self._db.execute(_dialect(sql), _bound(params)).fetchall()

    def stream(self, sql: str, *params: object) -> Iterator[Row]:
        with self._translated():
            cursor = self._db.execute(_dialect(sql), _bound(params))
            while rows := cursor.fetchmany(200):
                yield from rows

    def each(self, sql: str, rows: Sequence[Row]) -> None:
        if rows:
            with self._translated():
                self._db.executemany(sql, rows)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        self.each(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})", rows)

    def transaction(self, names: Iterable[str] | None = None) -> AbstractContextManager[None]:
        return self._begin("BEGIN IMMEDIATE")

    def snapshot(self) -> AbstractContextManager[None]:
        return self._begin("BEGIN")

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def checkpoint(self) -> None:
        self.query("PRAGMA wal_checkpoint(PASSIVE)")

    def opener(self) -> Callable[[], Database]:
        assert self.path, "a store in memory has one connection"
        return partial(Sqlite, self.path.absolute())

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _begin(self, statement: str) -> Iterator[None]:
        if self._db.in_transaction:
            yield
            return
        with self._translated(), self._db:
            self._db.execute(statement)
            yield

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            hint = "Check the disk's free space, the file's permissions, and what else is writing to it."
            raise StoreUnavailable(f"Cannot use {self.location}: {error}.", hint) from None
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise
            hint = "Use a whole file that `wsctl profile export` made."
            raise InputError(f"{self.location} is damaged or no wsctl profile: {error}.", hint) from None


@cache
def _dialect(sql: str) -> str:
    return sql.replace(" IN ?", " IN (SELECT value FROM json_each(?))").replace("FOR UPDATE SKIP LOCKED", "")


def _bound(params: Row) -> list[object]:
    return [jsontext.encode(value).decode() if isinstance(value, list) else value for value in params]
