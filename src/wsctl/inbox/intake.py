"""The one way in, for pushed, pulled and imported events. Events, transfers and outbox commit together."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy

from msgspec import Struct, msgpack

from wsctl import jsontext
from wsctl.inbox import outbox, states
from wsctl.inbox.ledger import Ledger
from wsctl.inbox.records import StoredEvent, insert_events
from wsctl.providers.events import QUARANTINED, Event, Reader, Stage
from wsctl.providers.signing import Request, Scheme
from wsctl.store.database import Contended, Database

DUPLICATE = "duplicate"
_OTHER_CONTENT = "the same event came with other content"


class Arrival(Struct, array_like=True, gc=False):
    event: Event
    body: bytes
    source: str
    received_at: float
    path: str | None = None
    headers: str | None = None


def pushed(scheme: Scheme, reader: Reader, request: Request, source: str, received_at: float) -> Arrival:
    """Of the headers only the signature's own are kept, so that no credential is ever stored."""
    kept = jsontext.encode(request.headers_named(scheme.header_keys)).decode()
    path = request.path_without_query  # a query may hold the operator's own token
    return Arrival(reader.read(request.body), request.body, source, received_at, path, kept)


def pulled(reader: Reader, body: bytes, source: str, received_at: float) -> Arrival:
    return Arrival(reader.read(body, pulled=True), body, source, received_at)


def take_in(db: Database, provider: str, arrivals: Sequence[Arrival]) -> list[str]:
    """File the events, and return the state of each, or DUPLICATE."""
    event_ids = [arrival.event.id for arrival in arrivals]
    transfer_ids = [arrival.event.stage.id for arrival in arrivals if arrival.event.stage]
    if taken_back := [arrival.event.reverts for arrival in arrivals if arrival.event.reverts]:
        event_ids += taken_back
        transfer_ids += taken_back

    def attempt() -> list[str]:
        with db.transaction(event_ids + transfer_ids):
            batch = _Batch(db, provider, arrivals, event_ids, transfer_ids)
            outcomes = [batch.file(arrival) for arrival in arrivals]
            batch.save()
        return outcomes

    for _ in range(3):
        with suppress(Contended):
            return attempt()
    return attempt()


def pack(arrivals: Sequence[Arrival]) -> bytes:
    """For `take_in_packed` in a Writer. Pickling them would take several times as long."""
    return msgpack.encode(arrivals)


def take_in_packed(db: Database, provider: str, packed: bytes) -> list[str]:
    db.expect_bulk()
    return take_in(db, provider, _unpack(packed))


_unpack = msgpack.Decoder(list[Arrival]).decode


class _Known(Struct, gc=False):
    """The columns of a stored event that decide how a new one is filed."""

    event_id: str
    ordinal: int
    scope: str
    digest: str
    transfer_id: str | None
    subscription_id: str | None
    reverts: str | None


_SELECT_KNOWN = f"SELECT {', '.join(_Known.__struct_fields__)} FROM events"
_SELECT_RELATED = f"""{_SELECT_KNOWN} WHERE event_id IN ?
    UNION ALL {_SELECT_KNOWN} WHERE reverts IN ? AND reverts IS NOT NULL ORDER BY ordinal"""


class _Batch:
    def __init__(
        self, db: Database, provider: str, arrivals: Sequence[Arrival], event_ids: list[str], transfer_ids: list[str]
    ) -> None:
        self._db, self._provider = db, provider
        self._new: list[StoredEvent] = []
        # For each event, the transfer that each of its versions (by digest) belongs to.
        self._versions: dict[tuple[str, str], dict[str, tuple[str | None, str | None]]] = {}
        self._last_ordinal: dict[str, int] = {}
        self._taken_back: set[tuple[str, str]] = set()
        self._doubted: set[str] = set()
        related = [_Known(*row) for row in db.query(_SELECT_RELATED, event_ids, event_ids + transfer_ids)]
        for known in related:
            self._remember(known)
        linked = {known.transfer_id for known in related if known.transfer_id}.difference(transfer_ids)
        self._db.lock(linked)
        self._ledger = Ledger(self._db, self._provider, [*transfer_ids, *linked])
        subscriptions = {stage.subscription_id for arrival in arrivals if (stage := arrival.event.stage)} - {""}
        sql = "SELECT id FROM stopped_subscriptions WHERE id IN ?"
        self._stopped = {name for (name,) in self._db.query(sql, [*subscriptions])} if subscriptions else set()

    def file(self, arrival: Arrival) -> str:
        event, stage = arrival.event, arrival.event.stage
        rivals = self._versions.get((event.id, event.scope))
        if (rivals and event.digest in rivals) or (event.snapshot and stage and self._already_says(stage)):
            return DUPLICATE
        stored = StoredEvent(
            event.id,
            self._last_ordinal.get(event.id, 0) + 1,
            event.scope,
            event.digest,
            event.type,
            event.state,
            event.note,
            stage.id if stage else None,
            stage.subscription_id if stage else None,
            event.reverts,
            arrival.source,
            event.occurred_at,
            arrival.received_at,
            event.occurred_at or arrival.received_at,
            arrival.path,
            arrival.headers,
            arrival.body,
        )
        if rivals:
            stored.state, stored.note = "conflict", _OTHER_CONTENT
        if stage:
            self._apply(stored, stage)
        elif stored.state == "accepted" and self._ledger.forwards(stored.dated_at):
            self._ledger.messages.append(outbox.event_message(self._provider, stored))
        if event.state == "quarantined" and event.reverts:
            self._doubt(stored)
        elif rivals or event.reverts:
            self._reach_others(stored)
        self._remember(stored)
        self._new.append(stored)
        return stored.state

    def save(self) -> None:
        insert_events(self._db, self._new)
        self._ledger.save()

    def _already_says(self, stage: Stage) -> bool:
        if (known := self._ledger.get(stage.id, stage.subscription_id)) is None:
            return False
        after = copy(known)
        return states.absorb(after, stage) is None and after == known

    def _apply(self, event: StoredEvent, stage: Stage) -> None:
        moved = False
        if transfer := self._ledger.get(stage.id, stage.subscription_id):
            if event.event_id not in transfer.event_ids.split("\n"):
                transfer.event_ids += f"\n{event.event_id}"
            before = transfer.state
            if conflict := states.absorb(transfer, stage):
                event.state, event.note = "conflict", conflict
            moved = transfer.state != before or event.state == "conflict"
        else:
            self._ledger.add(transfer := states.first_sight(stage, event.received_at, event.event_id))
        if event.state == "conflict":
            states.hold(transfer, _OTHER_CONTENT)
        elif stage.subscription_id in self._stopped:
            event.state, event.note = "audit_only", states.STOPPED
            states.hold(transfer, states.STOPPED)
        if self._taken_back and (event.event_id, event.scope) in self._taken_back:
            states.revert(transfer)
        if stage.id in self._doubted or event.event_id in self._doubted:
            states.hold(transfer, states.UNREADABLE_REVERSAL)
        if event.occurred_at is None and not moved:  # it has no time of its own, and is no news
            event.dated_at = transfer.moment
        self._ledger.changed(transfer, event.dated_at)

    def _doubt(self, event: StoredEvent) -> None:
        """A reversal that cannot be read is not acted on, but what it names must not be paid meanwhile."""
        named = (versions for (event_id, _), versions in self._versions.items() if event_id == event.reverts)
        for transfer_id in {event.reverts, *(owner[0] for versions in named for owner in versions.values())}:
            for transfer in self._ledger.all(transfer_id):
                states.hold(transfer, states.UNREADABLE_REVERSAL)
                self._ledger.changed(transfer, event.dated_at)

    def _reach_others(self, event: StoredEvent) -> None:
        """The event that this one contradicts or takes back may belong to another transfer."""
        for event_id in (event.event_id, event.reverts):
            for owner in self._versions.get((event_id or "", event.scope), {}).values():
                if transfer := self._ledger.get(*owner):
                    if event_id == event.reverts:
                        states.revert(transfer)
                    else:
                        states.hold(transfer, _OTHER_CONTENT)
                    self._ledger.changed(transfer, event.dated_at)

    def _remember(self, event: _Known | StoredEvent) -> None:
        self._last_ordinal[event.event_id] = event.ordinal
        owner = (event.transfer_id, event.subscription_id)
        self._versions.setdefault((event.event_id, event.scope), {})[event.digest] = owner
        if event.reverts and event.scope.startswith(QUARANTINED):
            self._doubted.add(event.reverts)
        elif event.reverts:
            self._taken_back.add((event.reverts, event.scope))
