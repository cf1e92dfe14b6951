"""The table `outbox`. A stream is the messages of one credit key, and `outbox.py` says how they take turns."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from wsctl.store.database import Database, Row, where
from wsctl.store.listing import listing

# The first condition names the partial index. A superseded message holds up its stream only while it is in flight.
_OPEN = "state <> 'delivered' AND (state <> 'superseded' OR leased)"
_UNSENT = "state <> 'delivered' AND state <> 'superseded'"


class Lease(NamedTuple):
    seq: int
    id: str
    stream: str
    attempts: int
    body: bytes


class Backlog(NamedTuple):
    pending: int
    failing: int
    dead: int
    oldest: float | None


def states_of(db: Database, ids: Collection[str]) -> dict[str, str]:
    return dict(db.query("SELECT id, state FROM outbox WHERE id IN ?", [*ids]))


def stream_of(db: Database, message_id: str) -> str | None:
    stream: str | None = db.value("SELECT stream FROM outbox WHERE id = ?", message_id)
    return stream


def busy_streams(db: Database, streams: Collection[str]) -> set[str]:
    return {stream for (stream,) in db.query(f"SELECT stream FROM outbox WHERE stream IN ? AND {_OPEN}", [*streams])}


def append(db: Database, rows: Sequence[Row]) -> None:
    """Each row has the id, stream, type and body, whether it credits, whether the app may know its id already, and
    when it was made and is due."""
    columns = ("id", "stream", "type", "body", "credits", "known", "created_at", "due_at", "state", "attempts")
    db.insert("outbox", columns, [(*row, "pending", 0) for row in rows])


def free_ids(db: Database, ids: Collection[str]) -> None:
    """For messages that are queued anew. One in flight stays under another id, since the next must wait for it."""
    db.query("DELETE FROM outbox WHERE id IN ? AND NOT leased", [*ids])
    db.query("UPDATE outbox SET id = id || '.' || seq WHERE id IN ?", [*ids])


def mark_unsent_as_known(db: Database) -> None:
    db.query(f"UPDATE outbox SET known = TRUE WHERE {_UNSENT}")


def supersede_credits(db: Database, streams: Collection[str]) -> None:
    """One whose id the app cannot know is forgotten. The id of any other stays on record."""
    unsent_credits = f"stream IN ? AND {_UNSENT} AND credits"
    db.query(f"DELETE FROM outbox WHERE {unsent_credits} AND attempts = 0 AND error IS NULL AND NOT known", [*streams])
    sql = f"UPDATE outbox SET state = 'superseded', due_at = CASE WHEN leased THEN due_at END WHERE {unsent_credits}"
    db.query(sql, [*streams])


def streams_delivered_since(db: Database, since: float) -> list[str]:
    sql = (
        "SELECT DISTINCT stream FROM outbox WHERE coalesce(delivered_at, created_at) >= ? AND type <> 'provider.event'"
    )
    return [stream for (stream,) in db.query(sql, since)]


def wake(db: Database, streams: Collection[str] | None, now: float) -> None:
    """Make the first open message of each stream due, unless it has a time already or is dead."""
    clause, params = where((_OPEN, True), ("stream IN ?", None if streams is None else [*streams]))
    sql = f"""UPDATE outbox SET due_at = ?, wait = 0 WHERE due_at IS NULL AND state = 'pending' AND seq IN (
        SELECT min(seq) FROM outbox {clause} GROUP BY stream)"""
    db.query(sql, now, *params)


def lease(db: Database, now: float, seconds: float, limit: int) -> list[Lease]:
    sql = """UPDATE outbox SET due_at = ?, wait = ?, attempts = attempts + 1, leased = TRUE WHERE seq IN (
            SELECT seq FROM outbox WHERE due_at <= ? AND state || '' = 'pending' ORDER BY due_at LIMIT ?
        ) RETURNING seq, id, stream, attempts, body"""
    return [Lease(*row) for row in db.query(sql, now + seconds, seconds, now, limit)]


def mark_delivered(db: Database, leases: Iterable[Lease], now: float) -> None:
    sql = """UPDATE outbox SET state = 'delivered', delivered_at = ?, due_at = NULL, error = NULL, leased = FALSE
        WHERE seq = ? AND stream = ?"""
    db.each(sql, [(now, lease.seq, lease.stream) for lease in leases])


def mark_failed(db: Database, failures: Iterable[tuple[Lease, str, float | None]], now: float) -> None:
    """Each has its error, and the seconds until its next attempt, or None if it is dead.

    A failure that is reported late must not overrule a newer lease, which has more attempts.
    """
    sql = """UPDATE outbox SET error = ?, leased = FALSE, wait = ?,
            due_at = CASE WHEN state = 'pending' THEN CAST(? AS DOUBLE PRECISION) END,
            state = CASE WHEN state = 'pending' THEN ? ELSE state END
        WHERE seq = ? AND attempts = ? AND state <> 'delivered'"""
    rows = [
        (error, *((0, None, "dead") if wait is None else (wait, now + wait, "pending")), sent.seq, sent.attempts)
        for sent, error, wait in failures
    ]
    db.each(sql, rows)


def shorten_waits(db: Database, now: float, slack: float) -> None:
    """For those that are due later than their `wait` from now."""
    db.query("UPDATE outbox SET due_at = ? + wait WHERE due_at > ? AND due_at - wait > ?", now, now, now + slack)


def end_superseded_leases(db: Database, now: float) -> list[str]:
    """For those whose sender died. Returns their streams."""
    sql = """UPDATE outbox SET leased = FALSE, due_at = NULL WHERE seq IN (
        SELECT seq FROM outbox WHERE state = 'superseded' AND leased AND due_at <= ?) RETURNING stream"""
    return [stream for (stream,) in db.query(sql, now)]


def stuck_ids(db: Database) -> list[str]:
    """Of dead and failing messages."""
    return [name for (name,) in db.query(f"SELECT id FROM outbox WHERE {_UNSENT} AND error IS NOT NULL")]


def revive(db: Database, ids: Collection[str], now: float) -> None:
    """Not one that is in flight, since a second copy could overtake it, and the next message too."""
    sql = f"""UPDATE outbox SET state = 'pending', attempts = 0, due_at = ?, wait = 0
        WHERE id IN ? AND {_UNSENT} AND error IS NOT NULL AND NOT leased"""
    db.query(sql, now, [*ids])


def find(db: Database, state: str | None, ids: list[str] | None, newest_first: bool) -> Iterator[Row]:
    """`state` may also be `failing`: pending after a failed attempt."""
    clause, params = where(
        ("state <> 'delivered'", state not in (None, "delivered")),
        ("state = ?", "pending" if state == "failing" else state),
        ("error IS NOT NULL", state == "failing"),
        ("id IN ?", ids),
    )
    columns = "id, type, stream, state, attempts, error, created_at, due_at, body"
    return listing(db, "outbox", columns, clause, params, "ORDER BY seq DESC" if newest_first else "ORDER BY seq")


def backlog(db: Database) -> Backlog:
    sql = f"""SELECT count(*) FILTER (WHERE state = 'pending'),
        count(*) FILTER (WHERE state = 'pending' AND error IS NOT NULL),
        count(*) FILTER (WHERE state = 'dead'), min(created_at) FROM outbox WHERE {_UNSENT}"""
    return Backlog(*db.query(sql)[0])


def deferred_until(db: Database) -> float:
    return float(db.meta("outbox_deferred_until") or 0)


def defer_until(db: Database, moment: float | None) -> None:
    db.set_meta("outbox_deferred_until", moment)
