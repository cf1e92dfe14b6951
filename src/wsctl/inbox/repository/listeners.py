"""The `listen` processes that serve this store: their heartbeats, and what they have yet to log."""

import os
import socket
import sys
from pathlib import Path

from wsctl import clock
from wsctl.store.database import Database

BEAT = 10
_MISSED_AFTER = 3 * BEAT
_FORGOTTEN_AFTER = 7 * 86400
_IS_HEARTBEAT = "name LIKE 'listener %'"


def beat(db: Database, pid: int) -> None:
    now = clock.now()
    with db.transaction():
        db.query("DELETE FROM meta WHERE name IN ?", [name for name, at in _beats(db) if now - at > _MISSED_AFTER])
        db.set_meta(f"listener {_machine()} {pid}", now)


def leave_for_log(db: Database, outcomes: bytes) -> None:
    """Whichever process decides a webhook, it is a `listen` that logs it."""
    db.query("INSERT INTO unlogged (data) VALUES (?)", outcomes)


def has_unlogged(db: Database) -> bool:
    return bool(db.query("SELECT 1 FROM unlogged LIMIT 1"))


def take_for_log(db: Database) -> list[bytes]:
    return [data for _, data in sorted(db.query("DELETE FROM unlogged RETURNING seq, data"))]


def forget(db: Database) -> None:
    db.query(f"DELETE FROM meta WHERE {_IS_HEARTBEAT}")


def last_seen(db: Database) -> tuple[int, float] | None:
    """How many are running, and the latest heartbeat. None if `listen` is not in use."""
    now = clock.now()
    if not (beats := [(name, at) for name, at in _beats(db) if now - at < _FORGOTTEN_AFTER]):
        return None
    return sum(now - at < _MISSED_AFTER and not _has_ended(name) for name, at in beats), max(at for _, at in beats)


def _beats(db: Database) -> list[tuple[str, float]]:
    return [(name, float(at)) for name, at in db.query(f"SELECT name, value FROM meta WHERE {_IS_HEARTBEAT}")]


def _has_ended(name: str) -> bool:
    """A process on this machine can be seen to have ended without waiting for missed heartbeats."""
    place, _, pid = name.rpartition(" ")
    if sys.platform == "win32" or place != f"listener {_machine()}":
        return False
    try:
        os.kill(int(pid), 0)
    except PermissionError:
        return False
    except ProcessLookupError:
        return True
    return False


def _machine() -> str:
    """Containers may share a host name but not process ids, so the PID namespace is part of the name."""
    numbering = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {numbering.stat().st_ino if numbering.exists() else 0}"
