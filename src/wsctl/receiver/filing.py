"""What `listen` has its Writer do."""

import time

from wsctl.inbox import redecide
from wsctl.inbox.intake import DUPLICATE, Packed, take_in_packed
from wsctl.inbox.model import Unsealed
from wsctl.profile.keys import keys_stamp
from wsctl.providers import PROVIDERS
from wsctl.store.database import Database, Row


class KeysChanged(Exception):
    """Since the events were verified. Nothing was stored."""


def commit(db: Database, packed: Packed, stamp: list[Row]) -> list[str]:
    with db.transaction():
        if keys_stamp(db) != stamp:
            raise KeysChanged
        outcomes = take_in_packed(db, packed)
        if all(outcome == DUPLICATE for outcome in outcomes):
            _force_sync(db)  # the first copy may be from a commit whose sync failed
    return outcomes


def decide_leftovers(db: Database, provider_name: str, profile_name: str) -> None:
    """Carry on where a command that changed an asset, an address or a setting was cut short."""
    redecide.decide_some(Unsealed(db, PROVIDERS[provider_name], profile_name))


def probe_lock(db: Database) -> None:
    """Cheap enough to run every second, since it writes nothing."""
    with db.transaction():
        pass


def probe_disk(db: Database) -> None:
    db.flush()
    with db.transaction():
        _force_sync(db)


def _force_sync(db: Database) -> None:
    """A commit that changes nothing never reaches the disk."""
    db.set_meta("last_probe", time.time())
