"""Taking payloads out of the tables `events` and `outbox`, and putting them back."""

from collections.abc import Iterator, Sequence

from wsctl.inbox.model import PRUNED
from wsctl.store.database import Database

_EMPTY_MESSAGE = b'{"pruned":true}'


def old_events(db: Database, before: float) -> Iterator[int]:
    """Events that may still need a person or a check, such as quarantined ones, are left out."""
    sql = """SELECT seq FROM events WHERE received_at < ? AND state IN ('accepted', 'test')
        AND substr(body, 1, ?) <> ? ORDER BY seq"""
    return (seq for (seq,) in db.stream(sql, before, len(PRUNED), PRUNED))


def old_messages(db: Database, before: float) -> Iterator[int]:
    sql = "SELECT seq FROM outbox WHERE state = 'delivered' AND created_at < ? AND body <> ? ORDER BY seq"
    return (seq for (seq,) in db.stream(sql, before, _EMPTY_MESSAGE))


def messages(db: Database, seqs: list[int]) -> list[tuple[str, bytes]]:
    return db.query("SELECT id, body FROM outbox WHERE seq IN ? ORDER BY seq", seqs)


def empty_messages(db: Database, seqs: list[int]) -> None:
    """The ids stay, so that no message is sent again."""
    db.query("UPDATE outbox SET body = ? WHERE seq IN ? AND state = 'delivered'", _EMPTY_MESSAGE, seqs)


def set_payloads(db: Database, payloads: Sequence[tuple[bytes, str | None, int]]) -> None:
    db.each("UPDATE events SET body = ?, headers = ? WHERE seq = ?", payloads)
    db.set_meta("was_pruned", True)


def was_pruned(db: Database) -> bool:
    return db.meta("was_pruned") is not None
