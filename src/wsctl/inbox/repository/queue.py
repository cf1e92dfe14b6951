"""The table `outbox`. A stream is the messages of one credit key, which are sent one at a time and in order.

A message is `pending`, `delivered`, `dead` (out of attempts) or `superseded` (a credit that went out of date before it
was delivered). While a sender is posting it, it is leased, or "in flight".
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from wsctl.inbox.repository import GENERATION
from wsctl.store.database import Database, Row, where
from wsctl.store.listing import listing

# The first condition selects the partial index. A superseded message blocks its stream only while in flight.
_OPEN = "state <> 'delivered' AND (state <> 'superseded' OR leased)"
_UNSENT = "state <> 'delivered' AND state <> 'superseded'"


class Lease(NamedTuple):
    seq: int
    id: str
    stream: str
    attempts: int
    body: bytes


class StoredMessage(NamedTuple):
    id: str
    type: str
    stream: str
    state: str
    attempts: int
    error: str | None
    created_at: float
    due_at: float | None
    delivered_at: float | None
    body: bytes


class Backlog(NamedTuple):
    pending: int
    failing: int
    dead: int
    oldest: float | None


def states_of(db: Database, ids: Collection[str]) -> dict[str, str]:
    return dict(db.query("SELECT id, state FROM outbox WHERE id IN ?", [*ids]))


def streams_of(db: Database, ids: Collection[str]) -> dict[str, str]:
    return dict(db.query("SELECT id, stream FROM outbox WHERE id IN ?", [*ids]))


def busy_streams(db: Database, streams: Collection[str]) -> set[str]:
    return set(db.column(f"SELECT stream FROM outbox WHERE stream IN ? AND {_OPEN}", [*streams]))


def append(db: Database, rows: Sequence[Row]) -> None:
    """`known` means that the app may have had this id already."""
    columns = ("id", "stream", "type", "body", "credits", "known", "created_at", "due_at", "state", "attempts")
    db.insert("outbox", columns, [(*row, "pending", 0) for row in rows])


def free_ids(db: Database, ids: Collection[str]) -> None:
    """Let these ids be queued again. A message in flight is renamed, since the next must still wait for it."""
    db.query("DELETE FROM outbox WHERE id IN ? AND NOT leased", [*ids])
    db.query("UPDATE outbox SET id = id || '.' || seq WHERE id IN ?", [*ids])


def mark_unsent_as_known(db: Database) -> None:
    db.query(f"UPDATE outbox SET known = TRUE WHERE {_UNSENT}")


def supersede_credits(db: Database, streams: Collection[str]) -> None:
    """An unsent credit is deleted if the app cannot know its id, and is otherwise kept as `superseded`."""
    unsent_credits = f"stream IN ? AND {_UNSENT} AND credits"
    db.query(f"DELETE FROM outbox WHERE {unsent_credits} AND attempts = 0 AND error IS NULL AND NOT known", [*streams])
    sql = f"UPDATE outbox SET state = 'superseded', due_at = CASE WHEN leased THEN due_at END WHERE {unsent_credits}"
    db.query(sql, [*streams])


def streams_delivered_since(db: Database, since: float) -> list[str]:
    sql = """SELECT DISTINCT stream FROM outbox
        WHERE coalesce(delivered_at, created_at) >= ? AND type <> 'provider.event'"""
    return db.column(sql, since)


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
    """A failure is a lease, an error, and the seconds until the next attempt, or None if the message is dead.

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
    """Bring forward the messages that are due more than their `wait` from now."""
    db.query("UPDATE outbox SET due_at = ? + wait WHERE due_at > ? AND due_at - wait > ?", now, now, now + slack)


def end_superseded_leases(db: Database, now: float) -> list[str]:
    """End the expired leases of superseded messages, whose sender must have died. Returns their streams."""
    sql = """UPDATE outbox SET leased = FALSE, due_at = NULL WHERE seq IN (
        SELECT seq FROM outbox WHERE state = 'superseded' AND leased AND due_at <= ?) RETURNING stream"""
    return db.column(sql, now)


def stuck_ids(db: Database) -> list[str]:
    """The ids of dead and failing messages."""
    return db.column(f"SELECT id FROM outbox WHERE {_UNSENT} AND error IS NOT NULL")


def revive(db: Database, ids: Collection[str], now: float) -> None:
    """A message in flight is skipped: a second copy could overtake it, and so could the next message."""
    sql = f"""UPDATE outbox SET state = 'pending', attempts = 0, due_at = ?, wait = 0
        WHERE id IN ? AND {_UNSENT} AND error IS NOT NULL AND NOT leased"""
    db.query(sql, now, [*ids])


def find(
    db: Database,
    state: str | None = None,
    ids: list[str] | None = None,
    streams: list[str] | None = None,
    newest_first: bool = False,
) -> Iterator[StoredMessage]:
    """`state` may also be `failing`: pending after a failed attempt."""
    generations = [*range(int(db.value("SELECT max(seq) FROM outbox") or 0) // GENERATION + 2)]
    clause, params = where(
        ("state <> 'delivered'", state not in (None, "delivered")),
        ("state = ?", "pending" if state == "failing" else state),
        ("error IS NOT NULL", state == "failing"),
        ("id IN ?", ids),
        (f"seq / {GENERATION} IN ?", streams and generations),  # the index holds only a stream's last six characters
        ("substr(stream, length(stream) - 5) IN ?", streams and [stream[-6:] for stream in streams]),
        ("stream || '' IN ?", streams),
    )
    order = f"ORDER BY seq{' + 0' * bool(streams)}{' DESC' * newest_first}"
    return map(StoredMessage._make, listing(db, "outbox", ", ".join(StoredMessage._fields), clause, params, order))


def last_delivery_at(db: Database) -> float | None:
    """When the most recently queued of the delivered messages was delivered."""
    sql = "SELECT coalesce(delivered_at, created_at) FROM outbox WHERE state = 'delivered' ORDER BY seq DESC LIMIT 1"
    moment: float | None = db.value(sql)
    return moment


def backlog(db: Database) -> Backlog:
    sql = f"""SELECT count(*) FILTER (WHERE state = 'pending'),
        count(*) FILTER (WHERE state = 'pending' AND error IS NOT NULL),
        count(*) FILTER (WHERE state = 'dead'), min(created_at) FROM outbox WHERE {_UNSENT}"""
    return Backlog(*db.query(sql)[0])


def deferred_until(db: Database) -> float:
    return float(db.meta("outbox_deferred_until") or 0)


def defer_until(db: Database, moment: float | None) -> None:
    db.set_meta("outbox_deferred_until", moment)
