"""Operations that have started and not finished, so that running the command again finishes them."""

import uuid
from typing import Any

from msgspec import Struct, field

from wsctl import clock
from wsctl.profile.vault import Vault


class JournalEntry(Struct):
    command: str
    """The command that finishes the operation."""
    state: dict[str, Any]
    key: str = field(default_factory=lambda: str(uuid.uuid4()))
    """The idempotency key, stored before anything is sent."""
    started_at: float = field(default_factory=clock.now)


class Journal:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    def begin(self, name: str, command: str, state: dict[str, Any]) -> tuple[JournalEntry, bool]:
        """The entry under this name, and whether an earlier run left it."""
        with self._vault.db.transaction():
            if entry := self.get(name):
                return entry, True
            entry = JournalEntry(command, state)
            self.save(name, entry)
        return entry, False

    def get(self, name: str) -> JournalEntry | None:
        return self._vault.get(f"journal/{name}", JournalEntry)

    def save(self, name: str, entry: JournalEntry) -> None:
        self._vault.put(f"journal/{name}", entry)

    def end(self, name: str) -> None:
        with self._vault.db.transaction():
            self._vault.delete(f"journal/{name}")
            for step in self.marks(name):
                self._vault.delete(f"done/{name}/{step}")

    def mark(self, name: str, step: str) -> None:
        """Record one finished step of a long operation."""
        self._vault.put(f"done/{name}/{step}", clock.now())

    def marks(self, name: str) -> set[str]:
        return {step for step, _ in self._vault.items(f"done/{name}/", float)}

    def unfinished(self) -> list[JournalEntry]:
        """One entry for each command, however many of its steps are open."""
        return list({entry.command: entry for _, entry in self._vault.items("journal/", JournalEntry)}.values())
