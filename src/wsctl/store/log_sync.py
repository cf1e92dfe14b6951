"""Syncs SQLite's write-ahead log after a commit, so that the next transaction need not wait for the disk.

A commit that syncs by itself holds the write lock meanwhile. On a disk that takes 5 ms, that is most of the writer's
time. With `synchronous = NORMAL` a commit only writes to the log, and it is just as durable once the log is synced.
"""

import os
import sys
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from io import FileIO
from pathlib import Path
from threading import Event

from wsctl.errors import StoreUnavailable
from wsctl.files import MIB

WhenDurable = Callable[[StoreUnavailable | None], None]
_CONCURRENT_SYNCS = 8
_QUICK = 0.001
"""Seconds. A sync that is quicker than this is not worth handing to a thread."""


class LogSync:
    """Once a sync has failed, every later one fails too, and a new LogSync must take over.

    Linux never tries again to write the pages of a failed sync. The log then has a hole, and a crash would lose every
    commit after it. So each LogSync begins by writing the whole log again, for which the caller holds the write lock.
    """

    def __init__(self, log: Path) -> None:
        self.failure: StoreUnavailable | None = None
        self.has_new_commits = False
        self._log, self._is_quick = log, True
        self._under_way: deque[Future[None]] = deque()
        # Concurrent syncs need a file each, since the system reports an error only once for each open file.
        self._idle_files = deque(FileIO(log, "r+") for _ in range(_CONCURRENT_SYNCS))
        with log.open("r+b") as file:
            while chunk := file.read(MIB):
                file.seek(-len(chunk), os.SEEK_CUR)
                file.write(chunk)
        _sync(self._idle_files[0])
        self._threads = _started_threads()

    def when_durable(self, then: WhenDurable) -> None:
        """Call `then` once every commit so far is on disk, or with the failure. Callers are served in order."""
        while self._under_way and (self._under_way[0].done() or len(self._under_way) == _CONCURRENT_SYNCS):
            self._under_way.popleft().result()
        must_sync, self.has_new_commits = self.has_new_commits, False
        previous = self._under_way[-1] if self._under_way else None
        if self._is_quick or not self._threads or not (must_sync or previous):
            self._finish(must_sync, previous, then)
        else:
            self._under_way.append(self._threads.submit(self._finish, must_sync, previous, then))

    def close(self) -> None:
        """Returns once every caller has been served."""
        if self._threads:
            self._threads.shutdown()
        for file in self._idle_files:
            file.close()

    def _finish(self, must_sync: bool, previous: Future[None] | None, then: WhenDurable) -> None:
        if must_sync and not self.failure:
            file, started = self._idle_files.pop(), time.monotonic()
            try:
                _sync(file)
            except OSError as error:
                self.failure = StoreUnavailable(f"Cannot sync {self._log}: {error.strerror}.", "Check the disk.")
            self._is_quick = time.monotonic() - started < _QUICK
            self._idle_files.append(file)
        if previous:
            previous.result()
        then(self.failure)


def _started_threads() -> ThreadPoolExecutor | None:
    """None if the system allows no more threads. Found out later, that would leave a job queued and its caller lost."""
    threads, all_started = ThreadPoolExecutor(_CONCURRENT_SYNCS), Event()
    try:
        for _ in range(_CONCURRENT_SYNCS):
            threads.submit(all_started.wait)
    except RuntimeError:
        return None
    finally:
        all_started.set()
    return threads


def _sync(file: FileIO) -> None:
    if sys.platform == "darwin":  # where fsync stops at the drive's cache
        import fcntl

        fcntl.fcntl(file, fcntl.F_FULLFSYNC)
    elif sys.platform == "linux":
        os.fdatasync(file)
    else:
        os.fsync(file)
