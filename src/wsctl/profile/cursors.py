"""How far each feed has been read, and the gaps that the operator has accepted."""

from collections.abc import Mapping
from urllib.parse import urlencode

from msgspec import Struct

from wsctl import clock
from wsctl.profile import audit
from wsctl.profile.vault import Vault


class Cursor(Struct):
    value: str
    updated_at: float


class CursorGap(Struct):
    """Events that left the feed before they were read."""

    cursor: str
    last_read_at: float | None
    accepted_at: float


def cursor_name(filters: Mapping[str, str]) -> str:
    """A provider's cursor is good for one set of filters only."""
    return urlencode(sorted(filters.items())) or "all"


class Cursors:
    def __init__(self, vault: Vault) -> None:
        self._vault, self._db = vault, vault.db

    def all(self) -> dict[str, Cursor]:
        return dict(self._vault.items("cursor/", Cursor))

    def get(self, name: str) -> str | None:
        cursor = self._vault.get(f"cursor/{name}", Cursor)
        return cursor.value if cursor else None

    def advance(self, name: str, old: str | None, new: str) -> bool:
        """Compare and swap. Returns False if another process has moved or reset the cursor."""
        with self._db.transaction():
            if self.get(name) != old:
                return False
            self._vault.put(f"cursor/{name}", Cursor(new, clock.now()))
        return True

    def reset(self, name: str) -> None:
        with self._db.transaction():
            self._vault.delete(f"cursor/{name}")
            audit.record(self._db, "cursors.reset", name)

    def skip_gap(self, name: str, earliest: str) -> None:
        with self._db.transaction():
            old, now = self.all().get(name), clock.now()
            self._vault.put(f"gap/{now:.6f}", CursorGap(name, old.updated_at if old else None, now))
            self._vault.put(f"cursor/{name}", Cursor(earliest, now))
            audit.record(self._db, "cursors.accept_gap", name)

    def gaps(self) -> list[CursorGap]:
        return [gap for _, gap in self._vault.items("gap/", CursorGap)]
