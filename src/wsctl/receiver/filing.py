"""What `listen` has its Writer do."""

import time

from wsctl.inbox import redecide
from wsctl.inbox.model import Unsealed
from wsctl.providers import PROVIDERS
from wsctl.store.database import Database


def decide_leftovers(db: Database, provider_name: str, profile_name: str) -> None:
    """Carry on where a command that changed an asset, an address or a setting was cut short."""
    redecide.decide_some(Unsealed(db, PROVIDERS[provider_name], profile_name))


def probe(db: Database) -> None:
    with db.transaction():
        db.set_meta("last_probe", time.time())
