"""What `listen` has its Writer do. Events are read there too, which evens out the two processes' work."""

import time

from msgspec import Struct, msgpack

from wsctl.inbox import redecide
from wsctl.inbox.batch import Batch
from wsctl.inbox.intake import WEBHOOK, file_in, pushed
from wsctl.inbox.model import Unsealed
from wsctl.providers import PROVIDERS
from wsctl.providers.events import Event
from wsctl.providers.signing import Request
from wsctl.store.database import Database


class Filed(Struct, array_like=True, gc=False):
    """What the log says about an event."""

    outcome: str
    type: str
    event_id: str
    note: str | None
    transfer_id: str | None = None
    amount: str | None = None
    asset: str | None = None


def filed(outcome: str, event: Event) -> Filed:
    if stage := event.stage:
        return Filed(outcome, event.type, event.id, event.note, stage.id, stage.facts.amount, stage.facts.asset)
    return Filed(outcome, event.type, event.id, event.note)


read_filed = msgpack.Decoder(list[Filed]).decode
_read_requests = msgpack.Decoder(list[Request]).decode


def file_requests(db: Database, provider_name: str, profile_name: str, requests: bytes) -> bytes:
    """Takes verified Requests and gives a Filed for each, both as MessagePack: pickling is much slower."""
    provider, now = PROVIDERS[provider_name], time.time()
    with db.transaction():
        batch = Batch(Unsealed(db, provider, profile_name))
        scheme, reader = provider.scheme, provider.reader(batch.policy.options)
        arrivals = [pushed(scheme, reader, r, WEBHOOK, r.received_at or now) for r in _read_requests(requests)]
        outcomes = file_in(batch, arrivals)
    return msgpack.encode([filed(outcome, arrival.event) for outcome, arrival in zip(outcomes, arrivals, strict=True)])


def decide_leftovers(db: Database, provider_name: str, profile_name: str) -> None:
    """Carry on where a command that changed an asset, an address or a setting was cut short."""
    redecide.decide_some(Unsealed(db, PROVIDERS[provider_name], profile_name))


def probe(db: Database) -> None:
    with db.transaction():
        db.set_meta("last_probe", time.time())
