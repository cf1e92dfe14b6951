"""The backlog of a SQLite store: files beside it, which are only ever appended to.

SQLite has one write lock, and acknowledging a webhook must not wait for it. So each appender has a file of its own.
A line is one batch: `CHECKSUM TIME COUNT DATA`. The store's `meta` table says how far each file has been taken, so that
position moves in the same transaction that stores the events.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from wsctl import clock
from wsctl.errors import StoreUnavailable
from wsctl.files import MIB, sync_folder
from wsctl.store.database import Database
from wsctl.store.identity import Overwritten

_LARGEST, _LONGEST_USE = 8 * MIB, 60
"""A file can be deleted only once it is closed, so it is closed at this size, or after this many seconds."""
_POSITION = "backlog "


class Line(NamedTuple):
    at: float
    events: int
    data: bytes
    """The whole line, if it is damaged."""
    file: str
    end: int


class BacklogFile:
    """Nothing is appended after a failure. Linux drops the pages of a failed sync, so the file may have a hole."""

    def __init__(self, db: Database) -> None:
        assert db.path
        # With the store's id in the name, a new profile never takes what a deleted one of the same name has left.
        # With its inode, a store that has been renamed can tell its files from those of a copy.
        suffix = f"{db.meta('store_id')}-{db.path.stat().st_ino}-{os.urandom(6).hex()}"
        self._path = Path(f"{db.path.resolve()}-backlog-{suffix}")
        self._file = FileIO(self._path, "x", opener=lambda path, flags: os.open(path, flags, 0o600))
        self._size, self._opened_at = 0, clock.monotonic()
        self._is_needed = False
        self._identity = os.fstat(self._file.fileno())
        _lock(self._file)

    @property
    def is_due_to_close(self) -> bool:
        return self._size > _LARGEST or clock.monotonic() - self._opened_at > _LONGEST_USE

    def append(self, events: int, data: bytes) -> None:
        """Returns once the batch is on disk. `data` must not hold a line break."""
        content = b"%f %d %b\n" % (clock.now(), events, data)
        left, is_first = memoryview(b"%08x %b" % (crc32(content), content)), not self._size
        while left:
            written = _write_at(self._file, left, self._size)
            left, self._size = left[written:], self._size + written
        _sync(self._file)
        if is_first:
            sync_folder(self._path.parent)
        self._check_path()
        self._is_needed = True

    def close(self) -> None:
        self._file.close()
        if not self._is_needed:
            with suppress(OSError):
                self._path.unlink()

    def _check_path(self) -> None:
        """Nobody would ever read what is appended to a file that has been deleted or replaced."""
        if not os.path.samestat(found := self._path.stat(), self._identity):
            raise StoreUnavailable(f"{self._path} was replaced while in use.")
        if found.st_size != self._size:
            raise Overwritten.at(self._path)


class _Found(NamedTuple):
    """A backlog file, and the store that it was made for."""

    path: Path
    store: Path
    store_id: str
    inode: int

    def moved_to(self) -> Path | None:
        """The name that the store has now, if it has been renamed within its folder."""
        stores = (other for other in self.store.parent.glob(f"*{self.store.suffix}") if other != self.store)
        return next((other for other in stores if other.is_file() and other.stat().st_ino == self.inode), None)


def every_file_beside(store: Path) -> list[Path]:
    """Every backlog file made for a store at this path, including stores that have been deleted, but not one that has
    been renamed."""
    return [file.path for file in _files_near(store) if file.store == store.resolve() and not file.moved_to()]


def _paths(db: Database) -> list[Path]:
    """A store that has been renamed keeps its files, and a copy of a store does not get them."""
    if not (db.path and (found := _files_near(db.path))):
        return []
    own_path, own_id = db.path.resolve(), db.meta("store_id")

    def is_ours(file: _Found) -> bool:
        if file.store == own_path:
            return True
        new_path = file.moved_to()
        return new_path == own_path if new_path else not file.store.exists()

    return [file.path for file in found if file.store_id == own_id and is_ours(file)]


def _files_near(store: Path) -> list[_Found]:
    folder = store.resolve().parent
    matches = (re.fullmatch(r"(.+)-backlog-(\w+)-(\d+)-\w+", name) for name in os.listdir(folder))
    return [_Found(folder / match[0], folder / match[1], match[2], int(match[3])) for match in matches if match]


def unread(db: Database) -> list[Iterator[Line]]:
    """For each file, the lines that have not been taken."""
    positions = _positions(db) if (found := _paths(db)) else {}
    return [_lines(path, positions.get(path.name, 0)) for path in found]


def note_taken(db: Database, lines: list[Line]) -> None:
    for name, end in {line.file: line.end for line in lines}.items():
        db.set_meta(_POSITION + name, end)
    for name in _positions(db).keys() - {path.name for path in _paths(db)} if lines else ():
        db.set_meta(_POSITION + name, None)


def delete_finished(db: Database) -> None:
    """Call it outside any transaction: a position counts only once it is committed."""
    positions = _positions(db) if (found := _paths(db)) else {}
    for path in found:
        # An empty file may be so new that its appender has yet to lock it. Windows refuses to delete an open file.
        with suppress(OSError):
            with FileIO(path) as file:
                if not path.stat().st_size:
                    continue
                _lock(file)
            if next(_lines(path, positions.get(path.name, 0)), None) is None:
                path.unlink()


def _positions(db: Database) -> dict[str, int]:
    rows = db.query("SELECT name, value FROM meta WHERE name LIKE ?", f"{_POSITION}%")
    return {name.removeprefix(_POSITION): int(value) for name, value in rows}


def _lines(path: Path, end: int) -> Iterator[Line]:
    """The file's lines from the offset `end`. An unfinished last line was never acknowledged, so it is skipped. A whole
    line that fails its checksum may have been, so it is yielded as it is, for the inbox to salvage."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(end)
        for line in file:
            end += len(line)
            if line[:9] == b"%08x " % crc32(b"\n", crc32(memoryview(line)[9:-1])):  # even if its line break is damaged
                _, at, events, data = line[:-1].split(b" ", 3)
                yield Line(float(at), int(events), data, path.name, end)
            elif line.endswith(b"\n"):
                yield Line(0, 1, line, path.name, end)
            else:
                return


def _lock(file: FileIO) -> None:
    """The lock shows that a file is still being appended to. It ends with its process."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _write_at(file: FileIO, data: memoryview, offset: int) -> int:
    if sys.platform == "win32":
        return file.write(data)
    return os.pwrite(file.fileno(), data, offset)


def _sync(file: FileIO) -> None:
    if sys.platform == "darwin":  # where fsync stops at the drive's cache
        import fcntl

        fcntl.fcntl(file, fcntl.F_FULLFSYNC)
    elif sys.platform == "linux":
        os.fdatasync(file)
    else:
        os.fsync(file)
