"""Deciding the webhooks that `listen` has acknowledged, a bounded step at a time.

Any process may take a step: `listen` does so all the time, and every command does before it looks at the inbox.
"""

import re
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import DecodeError, Struct, json, msgpack
from msgspec.structs import replace

from wsctl import clock
from wsctl.errors import Error
from wsctl.files import MIB
from wsctl.inbox.batch import Batch
from wsctl.inbox.intake import WEBHOOK, IncomingEvent, ingest_into, pushed
from wsctl.inbox.model import Inbox
from wsctl.inbox.repository import listeners, policy
from wsctl.providers.events import Event
from wsctl.providers.signing import Request
from wsctl.store import backlog
from wsctl.store.database import Database, yield_write_lock

_STEP = 6 * MIB
"""About 4,000 deposits, which hold the store's lock for under half a second."""
_decode_requests = json.Decoder(list[Request]).decode


class Outcome(Struct, array_like=True, gc=False):
    """What became of one webhook, for the log of `listen`."""

    at: float
    outcome: str
    type: str
    event_id: str
    note: str | None
    transfer_id: str | None = None
    amount: str | None = None
    asset: str | None = None


decode_outcomes = msgpack.Decoder(list[Outcome]).decode


def outcome_of(event: Event, outcome: str, at: float) -> Outcome:
    if stage := event.stage:
        return Outcome(at, outcome, event.type, event.id, event.note, stage.id, stage.facts.amount, stage.facts.asset)
    return Outcome(at, outcome, event.type, event.id, event.note)


def catch_up(inbox: Inbox, waiting: backlog.Extent) -> None:
    """Decide these webhooks. Any that have come since may be left."""
    while backlog.has_any_from(inbox.db, waiting.newest or 0):
        if not decide_step(inbox):
            yield_write_lock()
    backlog.tidy(inbox.db)


@contextmanager
def up_to_date(inbox: Inbox) -> Iterator[None]:
    """A transaction that begins with every acknowledged webhook decided.

    Whatever can make a credit needs one, since the backlog may hold that deposit's reversal.
    """
    while True:
        with inbox.db.transaction():
            if decide_step(inbox):
                yield
                return
        yield_write_lock()


def decide_step(inbox: Inbox) -> bool:
    """Returns False if webhooks are left that were waiting when this step began."""
    db = inbox.db
    with db.transaction():
        batches, is_all = backlog.take(db, _STEP)
        if requests := [request for data in batches for request in _requests_in(data)]:
            reader = inbox.provider.reader(policy.load(db).options)
            incoming = [pushed(reader, request, WEBHOOK) for request in requests]
            listeners.leave_for_log(db, msgpack.encode(_ingest_or_quarantine(inbox, incoming)))
    return is_all


def _requests_in(data: bytes) -> list[Request]:
    """The webhooks in one batch of the backlog. If the batch is damaged, the bodies that can be salvaged get a prefix
    that makes them unreadable. They are then quarantined for a person to see, and one that looks like a reversal still
    holds the deposit that it names."""
    try:
        return _decode_requests(data)
    except DecodeError:
        in_base64 = re.findall(rb'":"(e[wy][A-Za-z0-9+/]{40,})', data)  # the bodies, each of which starts with a brace
        bodies = [b64decode(text[: len(text) // 4 * 4]) for text in in_base64] or [data]
        return [Request(None, {}, b"From a damaged part of the backlog: " + body, clock.now()) for body in bodies]


def _ingest_or_quarantine(inbox: Inbox, incoming: Sequence[IncomingEvent]) -> list[Outcome]:
    """An event that cannot be decided is quarantined, and does not stop the others. Halving the batch finds it."""
    outcomes: list[Outcome] = []

    def ingest(items: Sequence[IncomingEvent]) -> None:
        states = ingest_into(Batch(inbox), items)
        outcomes.extend(outcome_of(i.event, state, i.received_at) for i, state in zip(items, states, strict=True))

    if not (fault := fault_of(inbox.db, lambda: ingest(incoming))):
        return outcomes
    if half := len(incoming) // 2:
        return _ingest_or_quarantine(inbox, incoming[:half]) + _ingest_or_quarantine(inbox, incoming[half:])
    [item] = incoming
    event = inbox.provider.reader({}).set_aside(item.body, f"it could not be decided: {fault}")
    # A quarantined event that may be a reversal holds the transfers that it names. If deciding those fails too, store
    # the event without naming them.
    if fault_of(inbox.db, lambda: ingest([replace(item, event=event)])):
        ingest([replace(item, event=replace(event, may_revert=()))])
    return outcomes


def fault_of(db: Database, storing: Callable[[], None]) -> Exception | None:
    """If `storing` fails because of its events, undo it and return why. A failure of the store itself is raised."""
    try:
        with db.savepoint():
            storing()
    except Exception as fault:
        if isinstance(fault, Error) and fault.code != "unstorable":
            raise
        return fault
    return None
