"""Checkpoints SQLite's log on another thread, since an automatic checkpoint would stall a commit."""

from collections.abc import Callable
from contextlib import closing, suppress
from threading import Thread

import apsw

from wsctl.errors import StoreUnavailable

_PAGES_PER_COPY = 12_000
_PAGES_PER_LOG = 24_000


class Checkpointer:
    """Checkpoints may fail, as on a full disk. The log then keeps the data, and the next one tries again."""

    def __init__(self, connect: Callable[[], apsw.Connection]) -> None:
        self._connect = connect
        self._copying: Thread | None = None
        self._due = _PAGES_PER_COPY

    def after_commit(self, db: apsw.Connection, pages_in_log: int) -> None:
        if self._copying is None or not self._copying.is_alive():
            just_copied, self._copying = self._copying, None
            if just_copied and pages_in_log >= _PAGES_PER_LOG:
                # The log starts over only if all of it is copied between two commits. Little is left by now.
                with suppress(apsw.Error):
                    db.wal_checkpoint()
            elif pages_in_log >= self._due:
                self._due = pages_in_log + _PAGES_PER_COPY
                self._start_copying()
        self._due = min(self._due, pages_in_log + _PAGES_PER_COPY)  # the log may have started over

    def wait(self) -> None:
        if self._copying:
            self._copying.join()

    def _start_copying(self) -> None:
        try:
            (thread := Thread(target=self._copy)).start()
            self._copying = thread
        except RuntimeError:  # the system allows no more threads, and the commit must not look failed for it
            self._copy()

    def _copy(self) -> None:
        with suppress(apsw.Error, StoreUnavailable), closing(self._connect()) as db:
            db.wal_checkpoint()
            db.wal_checkpoint()  # copies what was committed during the first
