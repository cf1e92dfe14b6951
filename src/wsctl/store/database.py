"""What wsctl needs from a database.

SQL is written once, with `?` for a value and `IN ?` for a list. Each engine translates it.
A connection belongs to one thread at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from wsctl.errors import Error

Row = tuple[Any, ...]
LOCK_WAIT = 30


class Database(ABC):
    serial_type: str
    """The column type of a primary key that the store numbers."""
    bytes_type: str
    location: str
    is_shared = False
    """Several machines may use it at once."""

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
    def snapshot(self) -> AbstractContextManager[None]:
        """Reads see one moment, and writers carry on."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    def expect_bulk(self) -> None:  # noqa: B027
        """Spend more memory on this connection, since large batches are coming."""

    def defer_syncs(self) -> None:  # noqa: B027
        """Let the next commits return before they are on disk, if the engine can. Follow them with `when_durable`."""

    def when_durable(self, then: Callable[[Error | None], None]) -> None:
        """Call `then` once every commit so far is on disk, or with the reason why not. It may run on another thread."""
        then(None)

    @abstractmethod
    def compact(self) -> None:
        """Give free space back to the disk. Other writers wait meanwhile."""

    def free_bytes(self) -> int | None:
        """The free space on the store's disk, if that is on this machine."""
        return None

    def resume_numbering(self, table: str) -> None:  # noqa: B027
        """Continue `seq` after rows that were copied in with their own."""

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
