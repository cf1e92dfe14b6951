"""Who changed what, and why. An entry commits with its change, and holds no secret."""

import getpass
import os
import socket
from collections.abc import Collection, Iterator

from msgspec import Struct

from wsctl import clock
from wsctl.providers.events import storable
from wsctl.store.database import Database, where
from wsctl.store.listing import listing
from wsctl.times import rfc3339

_COLUMNS = ("at", "actor", "action", "target", "reason", "detail")


class AuditRecord(Struct):
    at: str
    actor: str
    action: str
    target: str
    reason: str | None
    detail: str | None
    profile: str | None


def actor() -> str:
    if given := storable(os.environ.get("WSCTL_ACTOR", "").encode(errors="replace").decode()):
        return given
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container may run under a uid that has no name.
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"


def record(db: Database, action: str, target: str, reason: str | None = None, detail: str | None = None) -> None:
    record_many(db, action, [(target, detail)], reason)


def record_many(db: Database, action: str, changes: Collection[tuple[str, str | None]], reason: str | None) -> None:
    """Each change is a target and a detail."""
    now, who = clock.now(), actor()
    db.insert("audit", _COLUMNS, [(now, who, action, target, reason, detail) for target, detail in changes])


def change(new: object, old: object) -> str:
    """The text for an audit entry's detail: the new value, followed by "(was OLD)" if it replaced another."""
    return f"{'none' if new is None else new}" + (f" (was {old})" if old not in (None, new) else "")


def last_seq(db: Database, action: str = "%") -> int:
    """`action` is a pattern for LIKE."""
    return int(db.value("SELECT max(seq) FROM audit WHERE action LIKE ?", action) or 0)


def last_time_of(db: Database, action: str) -> float:
    return float(db.value("SELECT at FROM audit WHERE action = ? ORDER BY seq DESC LIMIT 1", action) or 0)


def after(db: Database, seq: int) -> list[tuple[str, str, str | None]]:
    """The action, target and detail of each later entry."""
    return db.query("SELECT action, target, detail FROM audit WHERE seq > ? ORDER BY seq", seq)


def entries(
    db: Database, profile: str | None, since: float | None, until: float | None, targets: list[str] | None
) -> Iterator[AuditRecord]:
    """Newest first."""
    clause, params = where(("at >= ?", since), ("at < ?", until), ("target IN ?", targets))
    rows = listing(db, "audit", ", ".join(_COLUMNS), clause, params, "ORDER BY seq DESC")
    for at, who, action, target, reason, detail in rows:
        yield AuditRecord(rfc3339(at), who, action, target, reason, detail, profile)
