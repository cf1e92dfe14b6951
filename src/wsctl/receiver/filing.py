"""What `listen` has its Writer do. Events are read there too, which evens out the two processes' work."""

import time
from collections.abc import Mapping

from msgspec import Struct, msgpack

from wsctl.inbox.intake import pushed, take_in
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
        return Filed(outcome, event.type, event.id, event.note, stage.id, stage.amount, stage.asset)
    return Filed(outcome, event.type, event.id, event.note)


read_filed = msgpack.Decoder(list[Filed]).decode
_read_requests = msgpack.Decoder(list[Request]).decode


def file_requests(db: Database, provider_name: str, options: Mapping[str, str], requests: bytes) -> bytes:
    """Takes verified Requests and gives a Filed for each, both as MessagePack: pickling is much slower."""
    provider, now = PROVIDERS[provider_name], time.time()
    scheme, reader = provider.scheme, provider.reader(options)
    arrivals = [pushed(scheme, reader, r, "webhook", r.received_at or now) for r in _read_requests(requests)]
    outcomes = take_in(db, provider_name, arrivals)
    return msgpack.encode([filed(outcome, arrival.event) for outcome, arrival in zip(outcomes, arrivals, strict=True)])


def probe(db: Database) -> None:
    with db.transaction(()):
        db.set_meta("last_probe", time.time())
