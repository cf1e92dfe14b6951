"""The table `events`, and what its quarantined reversals name."""

from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct
from msgspec.structs import astuple

from wsctl.inbox.model import PRUNED, StoredEvent
from wsctl.inbox.repository import order_by
from wsctl.money.model import Claim
from wsctl.store.database import Database, where
from wsctl.store.listing import listing

_COLUMNS = StoredEvent.__struct_fields__
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM events"


class EventSummary(Struct, gc=False):
    """The few columns of an event that storing and deciding need."""

    event_id: str
    ordinal: int
    scope: str
    digest: str
    type: str
    transfer_id: str | None
    reverts: str | None


_SELECT_SUMMARY = f"SELECT {', '.join(EventSummary.__struct_fields__)} FROM events"


def summary_of(e: StoredEvent) -> EventSummary:
    return EventSummary(e.event_id, e.ordinal, e.scope, e.digest, e.type, e.transfer_id, e.reverts)


def summaries(db: Database, event_ids: Collection[str]) -> list[EventSummary]:
    return [EventSummary(*row) for row in db.query(f"{_SELECT_SUMMARY} WHERE event_id IN ?", [*event_ids])]


def reversals_of(db: Database, event_ids: Collection[str]) -> list[EventSummary]:
    sql = f"{_SELECT_SUMMARY} WHERE reverts IN ? AND reverts IS NOT NULL"
    return [EventSummary(*row) for row in db.query(sql, [*event_ids])]


def insert(db: Database, events: Iterable[StoredEvent]) -> None:
    db.insert("events", _COLUMNS[:-1], [astuple(event)[:-1] for event in events])  # the store assigns `seq`


def delete(db: Database, event: StoredEvent) -> None:
    db.query("DELETE FROM events WHERE seq = ?", event.seq)


def mark_audit_only(db: Database, claims: Iterable[Claim], note: str) -> None:
    sql = """UPDATE events SET state = 'audit_only', note = ?
        WHERE event_id = ? AND scope = ? AND digest = ? AND state = 'accepted'"""
    db.each(sql, [(note, claim.event_id, claim.scope, claim.digest) for claim in claims])


def find(
    db: Database,
    *,
    ids: list[str] | None = None,
    state: str | None = None,
    type: str | None = None,
    source: str | None = None,
    since: float | None = None,
    until: float | None = None,
    pruned_too: bool = True,
    newest_first: bool = False,
) -> Iterator[StoredEvent]:
    clause, params = where(
        ("event_id IN ?", ids),
        ("state = ?", state),
        ("state <> 'accepted'", state not in (None, "accepted")),  # partial index
        ("lower(type) = ?", type and type.lower()),
        ("source = ?", source),
        ("received_at >= ?", since),
        ("received_at < ?", until),
        (f"substr(body, 1, {len(PRUNED)}) <> ?", None if pruned_too else PRUNED),
    )
    order = order_by("received_at", newest_first, selective=ids is not None)
    return (StoredEvent(*row) for row in listing(db, "events", ", ".join(_COLUMNS), clause, params, order))


def with_ids(db: Database, event_ids: Collection[str]) -> list[StoredEvent]:
    return [StoredEvent(*row) for row in db.query(f"{_SELECT} WHERE event_id IN ?", [*event_ids])]


def with_seqs(db: Database, seqs: Collection[int]) -> list[StoredEvent]:
    return [StoredEvent(*row) for row in db.query(f"{_SELECT} WHERE seq IN ? ORDER BY seq", [*seqs])]


def quarantined_seqs(db: Database) -> list[int]:
    return db.column("SELECT seq FROM events WHERE state = 'quarantined' AND state <> 'accepted' ORDER BY seq")


def seqs_dated_since(db: Database, since: float, received_since: float) -> list[int]:
    """Only events that concern a transfer, or that would be forwarded, count."""
    sql = """SELECT seq FROM events WHERE received_at >= ? AND dated_at >= ?
        AND (transfer_id IS NOT NULL OR state = 'accepted') ORDER BY received_at, seq"""
    return db.column(sql, received_since, since)


def pushed_since(db: Database, subscription_ids: Collection[str], since: float) -> list[tuple[str, str, float]]:
    sql = """SELECT subscription_id, event_id, received_at FROM events
        WHERE received_at > ? AND subscription_id IN ? AND headers IS NOT NULL"""
    return db.query(sql, since, [*subscription_ids])


def last_seq(db: Database) -> int:
    return int(db.value("SELECT max(seq) FROM events") or 0)


def synced_after(db: Database, seq: int) -> list[str]:
    return db.column("SELECT event_id FROM events WHERE seq > ? AND source = 'sync' ORDER BY seq", seq)


def count_quarantined(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM events WHERE state = 'quarantined' AND state <> 'accepted'"))


def bodies_between(db: Database, type: str, after_seq: int, last_seq: int, since: float) -> Iterator[bytes]:
    sql = "SELECT body FROM events WHERE seq > ? AND seq <= ? AND type = ? AND state = 'accepted' AND received_at >= ?"
    return (body for (body,) in db.stream(sql, after_seq, last_seq, type, since))


def last_webhook_at(db: Database) -> float | None:
    sql = "SELECT received_at FROM events WHERE source = 'webhook' ORDER BY received_at DESC LIMIT 1"
    moment: float | None = db.value(sql)
    return moment


def has_unreadable_reversals(db: Database) -> bool:
    return bool(db.query("SELECT 1 FROM unreadable_reversals LIMIT 1"))


def unreadable_reversals(db: Database, targets: Collection[str]) -> list[tuple[str, str, str]]:
    return db.query("SELECT target, event_id, digest FROM unreadable_reversals WHERE target IN ?", [*targets])


def add_unreadable_reversal(db: Database, event: StoredEvent, targets: Iterable[str]) -> None:
    sql = "INSERT INTO unreadable_reversals VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    db.each(sql, [(target, event.event_id, event.digest) for target in targets])


def forget_unreadable_reversal(db: Database, event: StoredEvent) -> list[str]:
    """Returns the ids and hashes that the reversal named."""
    sql = "DELETE FROM unreadable_reversals WHERE event_id = ? AND digest = ? RETURNING target"
    return db.column(sql, event.event_id, event.digest)
