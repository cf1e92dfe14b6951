"""Detects that an open SQLite store is no longer the one at its path.

SQLite goes on committing to a file that was moved, deleted or replaced, and nobody would ever read those commits.
"""

from pathlib import Path
from typing import Self

import apsw

from wsctl.errors import StoreUnavailable

_FileId = tuple[int, int]
_RESTART = "Stop this process, put the right profile in place, and start it again."


class Overwritten(StoreUnavailable):
    """Unlike a move, an overwrite cannot be undone, even if later checks no longer show it."""

    @classmethod
    def at(cls, location: object) -> Self:
        return cls(f"{location} was overwritten while in use.", _RESTART)


class Identity:
    """The inodes of a store's three files. Every connection to that store checks against the same Identity."""

    def __init__(self, path: Path) -> None:
        # If the path is a link, SQLite keeps its other two files beside the target.
        self._paths = [path.absolute(), *(Path(f"{path.resolve()}-{suffix}") for suffix in ("wal", "shm"))]
        self._ids = [*map(_file_id, self._paths)]
        self._counters = b""

    def check_files(self) -> None:
        for path, known in zip(self._paths, self._ids, strict=True):
            if known and _file_id(path) != known:
                raise StoreUnavailable(f"{path} was moved, deleted or replaced while in use.", _RESTART)

    def check(self, db: apsw.Connection) -> None:
        self.check_files()
        if self._ids[1]:
            # `cp` over the file keeps its inode. But in the header, byte 18 says that there is a log, and bytes 24 to
            # 31 count changes and pages, which together only grow: https://sqlite.org/fileformat.html
            _, header = db.read("main", 0, 0, 32)
            if header[18] != 2 or header[24:] < self._counters:
                raise Overwritten.at(self._paths[0])
            self._counters = header[24:]
            # If the log was truncated, SQLite has carried on at its old offset, so the log starts with zeros.
            is_whole, start = db.read("main", 1, 0, 4)
            if is_whole and not any(start):
                raise Overwritten.at(self._paths[1])

    def rescue_log(self, db: apsw.Connection) -> None:
        """Copy the log into the file that it belongs to, while both are still open.

        A deleted log may hold acknowledged events, and one that is left behind would corrupt a new file at this path.
        """
        file, log, _ = (_file_id(path) == known for path, known in zip(self._paths, self._ids, strict=True))
        # If another process has written a new log, the index that they share no longer describes this one.
        is_only_log = log or not (self._paths[1].exists() and self._paths[1].stat().st_size)
        if self._ids[1] and is_only_log and not (file and log):
            db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)


def _file_id(path: Path) -> _FileId | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
