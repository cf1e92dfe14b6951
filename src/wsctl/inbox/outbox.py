"""Messages for the operator's app: at least once, and in order for each credit key.

Only the oldest unsent message of a stream has a `due_at`. The others get one when their turn comes, so
a backlog behind a stuck message costs nothing to skip.
"""

import time
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

from msgspec import Struct

from wsctl import jsontext
from wsctl.inbox.records import StoredEvent, event_record, transfer_record
from wsctl.inbox.states import Transfer
from wsctl.store.database import Database, where
from wsctl.times import rfc3339

MAX_ATTEMPTS = 36
"""With the delays below, a message is tried for about a day."""


class Message(NamedTuple):
    id: str
    stream: str
    type: str
    body: bytes


class Lease(NamedTuple):
    id: str
    stream: str
    attempts: int
    body: bytes

    @property
    def is_last(self) -> bool:
        return self.attempts >= MAX_ATTEMPTS


class ForwardRecord(Struct):
    id: str
    type: str
    credit_key: str
    state: str
    attempts: int
    error: str | None
    created_at: str
    next_attempt_at: str | None
    raw: object


def delay(attempts: int) -> float:
    return float(min(0.5 * 2 ** (attempts - 1), 3600))


def forward_since(db: Database) -> float | None:
    since = db.meta("forward_since")
    return None if since is None else float(since)


def transfer_message(provider: str, transfer: Transfer, dated_at: float, change: str | None = None) -> Message:
    """The id names the change, not the event, so a retry, a resync or a restore gives the same one."""
    change = change or ("held" if transfer.hold and transfer.state != "reverted" else transfer.state)
    identity = (
        transfer.credit_key,
        change,
        transfer.releases if change in ("held", "released") else transfer.creditable,
    )
    return _message(identity, transfer.credit_key, f"transfer.{change}", dated_at, transfer_record(provider, transfer))


def event_message(provider: str, event: StoredEvent) -> Message:
    identity = (provider, event.event_id, event.scope)
    return _message(
        identity, f"{provider}:{event.event_id}", "provider.event", event.dated_at, event_record(provider, event)
    )


def _message(identity: object, stream: str, kind: str, dated_at: float, data: object) -> Message:
    body = jsontext.encode({"type": kind, "timestamp": rfc3339(dated_at), "data": data})
    return Message(f"msg_{sha256(jsontext.encode(identity)).hexdigest()[:32]}", stream, kind, body)


def enqueue(db: Database, messages: Sequence[Message]) -> int:
    """Within the caller's transaction. Returns how many were new."""
    if not messages:
        return 0
    streams = list({message.stream for message in messages})
    db.lock(streams)
    said = {row[0] for row in db.query("SELECT id FROM outbox WHERE id IN ?", [message.id for message in messages])}
    busy = {row[0] for row in db.query("SELECT stream FROM outbox WHERE stream IN ? AND state <> 'delivered'", streams)}
    rows, now = [], time.time()
    for message in messages:
        if message.id not in said:
            rows.append((*message, "pending", 0, now, None if message.stream in busy else now))
            said.add(message.id)
            busy.add(message.stream)
    db.insert("outbox", (*Message._fields, "state", "attempts", "created_at", "due_at"), rows)
    return len(rows)


def exchange(db: Database, results: Sequence[tuple[Lease, str | None]], wanted: int, lease: float) -> list[Lease]:
    """Record each attempt's error, or None for success, and lease up to `wanted` messages that are due."""
    delivered = [message for message, error in results if error is None]
    streams = [message.stream for message in delivered]
    with db.transaction(streams):
        now = time.time()  # after any wait for the lock, or a lease could be born expired
        failures = [
            (
                *(("dead", None) if sent.is_last else ("pending", now + delay(sent.attempts))),
                error,
                sent.id,
                sent.attempts,
            )
            for sent, error in results
            if error is not None
        ]
        # A failure that is reported late must not overrule a newer lease.
        failed = (
            "UPDATE outbox SET state = ?, due_at = ?, error = ? WHERE id = ? AND attempts = ? AND state = 'pending'"
        )
        db.each(failed, failures)
        if delivered:
            done = "UPDATE outbox SET state = 'delivered', due_at = NULL, error = NULL WHERE id IN ?"
            db.query(done, [message.id for message in delivered])
            _wake(db, streams, now)
        claim = """
            UPDATE outbox SET due_at = ?, attempts = attempts + 1 WHERE seq IN (
                SELECT seq FROM outbox WHERE due_at <= ? ORDER BY due_at LIMIT ? FOR UPDATE SKIP LOCKED
            ) RETURNING id, stream, attempts, body"""
        return [Lease(*row) for row in db.query(claim, now + lease, now, wanted)]


def _wake(db: Database, streams: list[str], now: float) -> None:
    db.query(
        """UPDATE outbox SET due_at = ? WHERE due_at IS NULL AND state = 'pending' AND seq IN (
            SELECT min(seq) FROM outbox WHERE stream IN ? AND state <> 'delivered' GROUP BY stream)""",
        now,
        streams,
    )


def stuck(db: Database) -> list[str]:
    """The ids of dead and failing messages."""
    return [row[0] for row in db.query("SELECT id FROM outbox WHERE state <> 'delivered' AND error IS NOT NULL")]


def revive(db: Database, ids: list[str]) -> None:
    """Give dead or failing messages a new round of attempts, starting now."""
    sql = "UPDATE outbox SET state = 'pending', attempts = 0, due_at = ? WHERE id IN ? AND error IS NOT NULL"
    with db.transaction():
        db.query(sql, time.time(), ids)


def messages(db: Database, state: str | None = None, ids: list[str] | None = None) -> Iterator[ForwardRecord]:
    """`state` may also be `failing`: pending after a failed attempt."""
    clause, params = where(
        ("state <> 'delivered'", state not in (None, "delivered")),
        ("state = ?", "pending" if state == "failing" else state),
        ("error IS NOT NULL", state == "failing"),
        ("id IN ?", ids),
    )
    columns = "id, type, stream, state, attempts, error, created_at, due_at, body"
    for *fields, created_at, due_at, body in db.stream(f"SELECT {columns} FROM outbox {clause} ORDER BY seq", *params):
        yield ForwardRecord(*fields, rfc3339(created_at), rfc3339(due_at), jsontext.decode_or_text(body))  # type: ignore[call-arg]


class Backlog(NamedTuple):
    pending: int
    failing: int
    dead: int
    oldest: float | None


def backlog(db: Database) -> Backlog:
    sql = """SELECT count(*) FILTER (WHERE state = 'pending'),
        count(*) FILTER (WHERE state = 'pending' AND error IS NOT NULL),
        count(*) FILTER (WHERE state = 'dead'), min(created_at) FROM outbox WHERE state <> 'delivered'"""
    return Backlog(*db.query(sql)[0])
