"""What wsctl needs from a database.

SQL is written once, with `?` for a value and `IN ?` for a list. Each engine translates it.
A connection belongs to one thread at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from wsctl import clock

Row = tuple[Any, ...]
LOCK_WAIT = 30


class Database(ABC):
    serial_type: str
    """The column type of a primary key that the store numbers."""
    bytes_type: str
    location: str
    path: Path | None = None
    """None unless the store is a file."""
    is_shared = False
    """Several machines may use it at once."""
    lock_wait: float = LOCK_WAIT
    """Seconds for which a transaction waits for the one before it."""
    deadline: float = 300
    """Seconds for which a server may leave a statement unanswered. It applies from the next connection."""

    @abstractmethod
    def query(self, sql: str, *params: object) -> list[Row]: ...

    @abstractmethod
    def stream(self, sql: str, *params: object) -> Iterator[Row]:
        """Yields rows without loading them all. Write nothing on this connection until they are read."""

    @abstractmethod
    def each(self, sql: str, rows: Sequence[Row]) -> None:
        """Run one statement for each row."""

    @abstractmethod
    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Excludes every other writer, and commits to disk on leaving. It joins a transaction that is already open."""

    @abstractmethod
    def savepoint(self) -> AbstractContextManager[None]:
        """A part of the open transaction, which an exception undoes without ending the rest."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """Reads see one moment, and writers carry on."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    def expect_bulk(self) -> None:  # noqa: B027
        """Spend more memory on this connection, since large batches are coming."""

    def without_deadline(self) -> AbstractContextManager[None]:
        """For statements that take as long as the store is large."""
        return nullcontext()

    def check_files(self) -> None:  # noqa: B027
        """Raise if the store is no longer the one at its path. Every transaction does this by itself."""

    @abstractmethod
    def compact(self) -> None:
        """Give free space back to the disk. Other writers wait meanwhile."""

    def free_bytes(self) -> int | None:
        """The free space on the store's disk, if that is on this machine."""
        return None

    def resume_numbering(self, table: str) -> None:  # noqa: B027
        """After rows were copied in with their `seq` values, make new rows continue from the highest."""

    @abstractmethod
    def opener(self) -> Callable[[], "Database"]:
        """A function that opens another connection, in any thread or process."""

    @abstractmethod
    def close(self) -> None: ...

    def reopen(self) -> "Database":
        return self.opener()()

    def value(self, sql: str, *params: object) -> Any:
        rows = self.query(sql, *params)
        return rows[0][0] if rows else None

    def column(self, sql: str, *params: object) -> list[Any]:
        return [value for (value,) in self.query(sql, *params)]

    def meta(self, name: str) -> str | None:
        value: str | None = self.value("SELECT value FROM meta WHERE name = ?", name)
        return value

    def set_meta(self, name: str, value: object) -> None:
        if value is None:
            self.query("DELETE FROM meta WHERE name = ?", name)
        else:
            upsert = "INSERT INTO meta VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
            self.query(upsert, name, str(value))


def where(*conditions: tuple[str, object]) -> tuple[str, list[object]]:
    """A WHERE clause from the conditions whose value is given. A condition with no `?` takes True or False."""
    given = [(sql, value) for sql, value in conditions if value is not None and value is not False]
    clause = " AND ".join(sql for sql, _ in given) or "TRUE"
    return f"WHERE {clause}", [value for sql, value in given for _ in range(sql.count("?"))]


def yield_write_lock() -> None:
    """Pause between transactions. SQLite's lock has no queue, so other writers would otherwise starve."""
    clock.sleep(0.005)
