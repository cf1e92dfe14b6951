"""The backlog: batches of webhooks that are on disk and acknowledged, and that the inbox has yet to take.

Appending takes no lock that anything else can hold. On PostgreSQL a batch is a row of the table `backlog`. On SQLite it
is a line of a file (`backlog_files.py`), and the table has rows only if they came with an export.
"""

import heapq
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

from wsctl import clock
from wsctl.errors import StoreUnavailable
from wsctl.files import MIB
from wsctl.store import backlog_files as files
from wsctl.store.database import Database

LIMIT = 128 * MIB
"""Beyond this, `listen` answers 503. It is about 80,000 deposits."""
_MOST_ROWS = 2000


class Extent(NamedTuple):
    events: int
    size: int
    oldest: float | None
    newest: float | None


class Appender:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._file: files.BacklogFile | None = None

    def append(self, events: int, data: bytes) -> None:
        """Returns once the batch is on disk."""
        if self._db.is_shared:
            self._db.query("INSERT INTO backlog (at, events, data) VALUES (?, ?, ?)", clock.now(), events, data)
            return
        self.close_if_due()
        try:
            with _translated(self._db):
                self._file = self._file or files.BacklogFile(self._db)
                self._file.append(events, data)
        except BaseException:
            self.close()
            raise

    def close_if_due(self) -> None:
        if self._file and self._file.is_due_to_close:
            self.close()

    def close(self) -> None:
        if file := self._file:
            self._file = None
            file.close()


def extent(db: Database) -> Extent:
    sql = "SELECT coalesce(sum(events), 0), coalesce(sum(length(data)), 0), min(at), max(at) FROM backlog"
    events, size, *times = db.query(sql)[0]
    with _translated(db):
        for line in chain.from_iterable(files.unread(db)):
            events, size = events + line.events, size + len(line.data)
            times.append(line.at)
    times = [at for at in times if at is not None]
    return Extent(events, size, min(times, default=None), max(times, default=None))


def has_any_from(db: Database, moment: float) -> bool:
    """Whether a batch that was appended by then still waits."""
    with _translated(db):
        firsts = [next(lines, None) for lines in files.unread(db)]
    in_files = any(line and line.at <= moment for line in firsts)
    return in_files or bool(db.query("SELECT 1 FROM backlog WHERE at <= ? LIMIT 1", moment))


def take(db: Database, size: int) -> tuple[list[bytes], bool]:
    """Remove the oldest batches, of about that many bytes, in the caller's transaction.

    Returns their data, and whether they are all that had been appended when this began.
    """
    batches, is_all = _take_rows(db, size)
    if not is_all:
        return batches, False
    with _translated(db):
        lines, is_all = _oldest_lines(db, size)
        files.note_taken(db, lines)
    return batches + [line.data for line in lines], is_all


def _take_rows(db: Database, size: int) -> tuple[list[bytes], bool]:
    rows, seqs = db.query("SELECT seq, length(data) FROM backlog ORDER BY seq LIMIT ?", _MOST_ROWS), []
    for seq, length in rows:
        if size > 0:
            seqs.append(seq)
            size -= length
    taken = db.query("DELETE FROM backlog WHERE seq IN ? RETURNING seq, data", seqs) if seqs else []
    return [data for _, data in sorted(taken)], len(seqs) == len(rows) < _MOST_ROWS


def _oldest_lines(db: Database, size: int) -> tuple[list[files.Line], bool]:
    began, taken = clock.now(), list[files.Line]()
    for line in heapq.merge(*files.unread(db), key=lambda line: line.at):
        if began <= line.at <= clock.now():
            break  # Appended after this call began. An earlier line in another file may have been missed.
        if size <= 0:
            return taken, False
        taken.append(line)
        size -= len(line.data)
    return taken, True


def rows_for_files(db: Database) -> list[tuple[float, int, bytes]]:
    """The batches that wait in a SQLite store's backlog files, as rows for the `backlog` table of an export."""
    with _translated(db):
        return sorted(
            (line.at, line.events, line.data) for line in chain.from_iterable(files.unread(db)) if line.events
        )


def tidy(db: Database) -> None:
    with _translated(db):
        files.delete_finished(db)


@contextmanager
def _translated(db: Database) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "Check the disk, its free space, and the folder's permissions."
        raise StoreUnavailable(f"Cannot use the backlog beside {db.location}: {error.strerror}.", hint) from None
