"""Noticing that an older copy was put into a SQLite store's files, with its older keys and without later events."""

from wsctl.store.database import Database
from wsctl.store.identity import Overwritten


def newest_rows(db: Database) -> list[int]:
    return [seq or 0 for seq in db.query("SELECT (SELECT max(seq) FROM events), (SELECT max(seq) FROM audit)")[0]]


class RollbackGuard:
    def __init__(self) -> None:
        self._newest = [0, 0]

    def note(self, newest: list[int]) -> None:
        self._newest = [*map(max, self._newest, newest)]

    def check(self, db: Database) -> None:
        """Raises if the SQLite files were replaced, or the newest event or audit entry is older than one seen before.

        PostgreSQL is not checked: it may lose its last commits in a failover, and `listen` must go on after that.
        """
        if not db.is_shared:
            db.check_files()
            before, newest = self._newest, newest_rows(db)
            if any(now < then for now, then in zip(newest, before, strict=True)):
                raise Overwritten.at(db.location)
            self.note(newest)
