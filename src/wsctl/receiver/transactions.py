"""The functions that `listen` runs in its Writer."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from wsctl.inbox import outbox, redecide
from wsctl.inbox.intake import DUPLICATE, PackedEvents, ingest_packed
from wsctl.inbox.model import KeylessInbox
from wsctl.inbox.repository.queue import Lease
from wsctl.profile.keys import keys_stamp
from wsctl.providers import PROVIDERS
from wsctl.store.database import Database, Row
from wsctl.store.identity import Overwritten
from wsctl.store.sqlite import Sqlite

_newest_committed = [0, 0]
"""The highest `seq` committed to `events` and to `audit`. It can be global, since a process serves one store."""


class KeysChanged(Exception):
    """The keys changed after the events were verified, so nothing was stored."""


def commit(db: Database, provider: str, profile: str, packed: PackedEvents, stamp: list[Row]) -> list[str]:
    with _not_rolled_back(db):
        if keys_stamp(db) != stamp:
            raise KeysChanged
        outcomes = ingest_packed(KeylessInbox(db, PROVIDERS[provider], profile), packed)
        if all(outcome == DUPLICATE for outcome in outcomes):
            _force_sync(db)  # the first copy may be from a commit whose sync failed
    return outcomes


def exchange(
    db: Database, attempts: Sequence[outbox.SendResult], room: int, lease: float, stamp: list[Row]
) -> list[Lease]:
    """No message is leased for a URL or a secret that has just been changed, or after `forwards disable`."""
    with db.transaction():
        return outbox.exchange(db, attempts, room if keys_stamp(db) == stamp else 0, lease)


def decide_leftovers(db: Database, provider_name: str, profile_name: str) -> None:
    """Carry on where a command that changed an asset, an address or a setting was cut short."""
    redecide.decide_some(KeylessInbox(db, PROVIDERS[provider_name], profile_name))


def probe_lock(db: Database) -> None:
    """Cheap enough to run every second, since it writes nothing."""
    with _not_rolled_back(db):
        pass


def probe_disk(db: Database) -> None:
    with db.transaction():
        _force_sync(db)


@contextmanager
def _not_rolled_back(db: Database) -> Iterator[None]:
    """A transaction that fails if an older copy was put into the store's files, with its older keys.

    A shared store may lose its last commits in a failover, and must serve on.
    """
    with db.transaction():
        if not isinstance(db, Sqlite):
            yield
            return
        if any(now < before for now, before in zip(_newest_rows(db), _newest_committed, strict=True)):
            raise Overwritten.at(db.location)
        yield
        newest = _newest_rows(db)
    _newest_committed[:] = newest


def _newest_rows(db: Database) -> list[int]:
    return [seq or 0 for seq in db.query("SELECT (SELECT max(seq) FROM events), (SELECT max(seq) FROM audit)")[0]]


def _force_sync(db: Database) -> None:
    """A commit that changes nothing never reaches the disk."""
    db.set_meta("last_probe", time.time())
