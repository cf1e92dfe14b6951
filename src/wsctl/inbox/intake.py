"""The one way in, for pushed, pulled and imported events. Events, transfers and messages commit together."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, msgpack
from msgspec.structs import replace

from wsctl import jsontext
from wsctl.addresses import bare_hash, plain
from wsctl.inbox import messages, outbox
from wsctl.inbox.batch import Batch
from wsctl.inbox.model import Inbox, StoredEvent, claim_of
from wsctl.inbox.repository import addresses, events, transfers
from wsctl.money import claims
from wsctl.money.holds import REUSED_EVENT, STOPPED
from wsctl.money.model import Claim, SubscriptionStatus, Transfer
from wsctl.providers.events import Event, Reader, Stage, fingerprint
from wsctl.providers.signing import Request, Scheme

DUPLICATE = "duplicate"
WEBHOOK = "webhook"


class IncomingEvent(Struct, array_like=True, gc=False):
    event: Event
    body: bytes
    source: str
    received_at: float
    path: str | None = None
    headers: str | None = None


def as_stored(scheme: Scheme, request: Request, received_at: float) -> Request:
    """The request as it may be stored. Only the signature's headers are kept, and the query string is dropped, since
    other headers and the query may hold the operator's credentials."""
    return Request(request.path_without_query, request.headers_named(scheme.header_keys), request.body, received_at)


def pushed(reader: Reader, request: Request, source: str) -> IncomingEvent:
    """`request` must come from `as_stored`."""
    headers, body = jsontext.encode(request.headers).decode(), request.body
    return IncomingEvent(reader.read(body), body, source, request.received_at or 0, request.path, headers)


def pulled(reader: Reader, body: bytes, source: str, received_at: float) -> IncomingEvent:
    return IncomingEvent(reader.read(body, pulled=True), body, source, received_at)


def read_again(reader: Reader, event: StoredEvent) -> Event:
    return reader.read(event.body, pulled=not event.signed)


def ingest(inbox: Inbox, incoming: Sequence[IncomingEvent]) -> list[str]:
    """Store the events, and return the state of each, or DUPLICATE."""
    with inbox.db.transaction():
        return ingest_into(Batch(inbox), incoming)


class PackedEvents(NamedTuple):
    """Events on their way to a Writer, as msgpack. Pickling them would take several times as long."""

    options: Mapping[str, str]
    """The settings that the events were read under."""
    incoming: bytes


def pack(reader: Reader, incoming: Sequence[IncomingEvent]) -> PackedEvents:
    return PackedEvents(reader.options, msgpack.encode(incoming))


def ingest_packed(inbox: Inbox, packed: PackedEvents) -> list[str]:
    provider, incoming = inbox.provider, _unpack(packed.incoming)
    with inbox.db.transaction():
        batch = Batch(inbox)
        if batch.policy.options != provider.deciding(packed.options):  # a setting has just changed
            reader = provider.reader(batch.policy.options)
            incoming = [replace(e, event=reader.read(e.body, pulled=e.headers is None)) for e in incoming]
        return ingest_into(batch, incoming)


_unpack = msgpack.Decoder(list[IncomingEvent]).decode


def ingest_into(batch: Batch, incoming: Sequence[IncomingEvent]) -> list[str]:
    """`ingest`, for a caller that has opened the transaction and the batch."""
    intake = _Intake(batch, incoming)
    outcomes = [intake.store(item) for item in incoming]
    intake.save()
    return outcomes


def both_spellings(names: Sequence[str]) -> set[str]:
    """A quarantined reversal may name an id or a hash, so each name is looked up as both."""
    return {*names, *map(bare_hash, names)}


class _Intake:
    def __init__(self, batch: Batch, incoming: Sequence[IncomingEvent]) -> None:
        self._batch, self._db, self._forward_since = batch, batch.inbox.db, batch.policy.forward_since
        self._prefix = batch.credit_prefix
        self._events: list[StoredEvent] = []
        self._messages: list[messages.Message] = []
        self._signed_rank: dict[str, tuple[int, bool]] = {}
        """For each credit key, the highest state that a webhook has reported."""
        batch.load_events(item.event.id for item in incoming)
        seen = {item.event.stage.id for item in incoming if item.event.stage and batch.summaries[item.event.id]}
        self._seen_before = {(t.id, t.subscription_id): t for t in transfers.with_ids(self._db, seen)}
        self._load([item for item in incoming if not self._can_skip(item)])

    def store(self, item: IncomingEvent) -> str:
        event, stage = item.event, item.event.stage
        summaries = self._batch.summaries[event.id]
        rivals = [other for other in summaries if other.scope == event.scope]
        digest = self._digest(event) if rivals else event.digest
        is_repeat = bool(rivals) and any(rival.digest == digest for rival in rivals)
        stored = StoredEvent(
            event_id=event.id,
            ordinal=max(other.ordinal for other in summaries) + 1 if summaries else 1,
            scope=event.scope,
            digest=digest,
            type=event.type,
            state=event.state,
            note=event.note,
            transfer_id=stage.id if stage else None,
            subscription_id=stage.subscription_id if stage else None,
            reverts=event.reverts,
            source=item.source,
            occurred_at=event.occurred_at,
            received_at=item.received_at,
            dated_at=event.occurred_at or item.received_at,
            path=item.path,
            headers=item.headers,
            body=item.body,
        )
        if is_repeat:
            if stage and (transfer := self._batch.transfers.get((stage.id, stage.subscription_id))):
                self._note_news(stored, stage, transfer, is_repeat)
                if not stored.signed:
                    self._note_pulled(transfer, stored)
            return DUPLICATE
        if rivals and any(not stage or (rival.transfer_id, rival.type) != (stage.id, event.type) for rival in rivals):
            stored.state, stored.note = "conflict", REUSED_EVENT
        if stage and not self._add_claim(stored, stage, event.snapshot):
            return DUPLICATE
        if not stage and stored.state == "accepted" and self._is_news(stored):
            self._messages.append(messages.about_event(self._batch.inbox, stored, self._prefix))
        if event.new_address:
            self._batch.note_addresses({(plain(event.new_address), ""): min(stored.dated_at, item.received_at)})
        if event.may_revert:
            events.add_unreadable_reversal(self._db, stored, both_spellings(event.may_revert))
        self._batch.note_event(events.summary_of(stored))
        self._events.append(stored)
        return stored.state

    def save(self) -> None:
        events.insert(self._db, self._events)
        self._batch.save()
        outbox.enqueue(self._db, self._messages)

    def _digest(self, event: Event) -> str:
        """A provider's digest leaves some facts out, such as the customer. A copy that differs in one is no repeat:
        if it were dropped, an untrue event that came first would hide the true one."""
        if not (stage := event.stage):
            return event.digest
        name = stage.id, stage.subscription_id
        transfer = self._batch.transfers.get(name) or self._seen_before.get(name)
        copies = [c for c in transfer.claims if (c.event_id, c.scope) == (event.id, event.scope)] if transfer else []
        for claim in copies:
            if claims.says_the_same(claim, stage.facts, stage.reference):
                return claim.digest
        is_taken = any(claim.digest == event.digest for claim in copies)
        return fingerprint(event.digest, stage.facts, stage.reference) if is_taken else event.digest

    def _can_skip(self, item: IncomingEvent) -> bool:
        """Whether the event is a repeat whose transfers need not be loaded. Two kinds of repeat still matter. A webhook
        may repeat an event that a sync stored and did not forward, and must then be forwarded. And an event from the
        provider's feed may confirm a webhook whose transfer is held."""
        event = item.event
        summaries = self._batch.summaries[event.id]
        if not summaries or (item.source == WEBHOOK and self._forward_since is not None):
            return False
        known = event.stage and self._seen_before.get((event.stage.id, event.stage.subscription_id))
        if known and known.holds and item.headers is None:
            return False
        digest = self._digest(event)
        return any(other.scope == event.scope and other.digest == digest for other in summaries)

    def _note_pulled(self, transfer: Transfer, event: StoredEvent) -> None:
        key = event.event_id, event.scope, event.digest
        vouched = (
            replace(c, pulled_too=True) if c.signed and (c.event_id, c.scope, c.digest) == key else c
            for c in transfer.claims
        )
        self._batch.transfers[transfer.id, transfer.subscription_id] = replace(transfer, claims=(*vouched,))

    def _load(self, incoming: Sequence[IncomingEvent]) -> None:
        batch, stages = self._batch, []
        named, event_ids = set[str](), set[str]()
        for item in incoming:
            event = item.event
            event_ids.add(event.id)
            if event.reverts:
                event_ids.add(event.reverts)
            if event.may_revert:
                named |= both_spellings(event.may_revert)
            if stage := event.stage:
                stages.append(stage)
        batch.load(
            ids=named.union(stage.id for stage in stages),
            event_ids=named | event_ids,
            hashes=named.union(stage.facts.tx_hash for stage in stages if stage.facts.tx_hash),
        )
        self._stops = addresses.stops(self._db, {stage.subscription_id for stage in stages} - {""})
        for transfer in batch.transfers.values():
            for claim in transfer.claims:
                if claim.signed:
                    self._raise_signed_rank(transfer.credit_key, claim)

    def _add_claim(self, event: StoredEvent, stage: Stage, is_snapshot: bool) -> bool:
        """Returns False, and adds nothing, if the event is a snapshot (a report of the transfer's present state) that
        says nothing new."""
        claim = claim_of(event, stage, self._subscription_status(event, stage))
        if known := self._batch.transfers.get((stage.id, stage.subscription_id)):
            conflict = claims.contradiction(known.claims, claim)
            if is_snapshot and not conflict and claims.adds_nothing(known.claims, claim):
                return False
            if conflict:
                event.state, event.note = "conflict", conflict
            if event.occurred_at is None and not conflict and not _advances_state(known, claim):
                event.dated_at = stage.occurred_at or known.moment
            transfer = replace(known, claims=(*known.claims, claim))
        else:
            key = self._prefix + stage.credit_key
            transfer = Transfer(stage.id, stage.subscription_id, key, event.received_at, claims=(claim,))
            if event.occurred_at is None:
                event.dated_at = stage.occurred_at or transfer.moment
        if claim.subscription == "stopped" and event.state == "accepted":
            event.state, event.note = "audit_only", STOPPED
        self._batch.transfers[stage.id, stage.subscription_id] = transfer
        self._note_news(event, stage, transfer, is_repeat=False)
        return True

    def _subscription_status(self, event: StoredEvent, stage: Stage) -> SubscriptionStatus:
        """A pulled event may date from before the subscription was stopped, and then it is not late."""
        if stop := self._stops.get(stage.subscription_id):
            occurred_after = stop.stopped_at is not None and (event.occurred_at or 0) > stop.stopped_at
            return "stopped" if event.signed or stop.drained or occurred_after else "active"
        is_unknown = self._batch.policy.awaits_subscriptions and event.signed and stage.subscription_id
        return "unknown" if is_unknown else "active"

    def _note_news(self, event: StoredEvent, stage: Stage, transfer: Transfer, is_repeat: bool) -> None:
        """A webhook that reports a state for the first time is always forwarded, whatever its date."""
        if self._forward_since is None:
            return
        is_first = event.signed and self._raise_signed_rank(transfer.credit_key, stage)
        if (is_first and event.source == WEBHOOK) or (not is_repeat and event.dated_at >= self._forward_since):
            self._batch.note_news(transfer.credit_key, event.dated_at)

    def _raise_signed_rank(self, credit_key: str, stage: Stage | Claim) -> bool:
        rank = claims.RANK[stage.state], not stage.provisional
        is_higher = rank > self._signed_rank.get(credit_key, (-1, False))
        if is_higher:
            self._signed_rank[credit_key] = rank
        return is_higher

    def _is_news(self, event: StoredEvent) -> bool:
        return self._forward_since is not None and (event.source == WEBHOOK or event.dated_at >= self._forward_since)


def _advances_state(transfer: Transfer, claim: Claim) -> bool:
    return all(claims.RANK[claim.state] > claims.RANK[known.state] for known in transfer.claims)
