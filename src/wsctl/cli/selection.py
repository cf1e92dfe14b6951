"""Commands that take --all, or -p more than once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from queue import Queue
from threading import Thread
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from wsctl.errors import Error, Unavailable

if TYPE_CHECKING:
    from wsctl.cli.context import Cli
    from wsctl.profile.profile import Profile

T = TypeVar("T")
AllProfiles = Annotated[bool, typer.Option("--all", help="Use every profile. To use some, repeat -p.")]
_PREFETCHED_ROWS = 5000
"""Rows that one profile may fetch while it is another's turn to be printed."""


class SelectedProfiles:
    """The profiles that a command acts on. One that is locked or unreachable does not hide the others."""

    def __init__(self, cli: Cli, all_profiles: bool, needs_storage_for: str | None = None) -> None:
        names = cli.several_names(all_profiles)
        self.is_several = bool(names)
        self.profiles: list[Profile] = []
        self.failures: dict[str, Error] = {}
        if not names:
            self.profiles.append(cli.stored_profile(needs_storage_for) if needs_storage_for else cli.profile)
        self.selector = "--all" if all_profiles else " ".join(f"-p {name}" for name in names)
        self._open(cli, names)

    def open_the_rest(self, cli: Cli) -> None:
        """For a command that keeps running: a store that was down may be back."""
        self._open(cli, [name for name, error in self.failures.items() if isinstance(error, Unavailable)])

    def _open(self, cli: Cli, names: list[str]) -> None:
        for name in names:  # in turn, since each may ask for a passphrase
            try:
                self.profiles.append(cli.open(name))
                self.failures.pop(name, None)
            except Error as error:
                self.failures[name] = error

    def columns(self, columns: str) -> str:
        return f"profile^ {columns}" if self.is_several else columns

    def side_by_side(self, work: Callable[[Profile], Iterator[T]]) -> Iterator[T]:
        """Yields each profile's results in turn. All of them start at once."""
        if not self.is_several:
            yield from work(self.profiles[0])
            return
        for profile, results in [(profile, _prefetch(work, profile)) for profile in self.profiles]:
            try:
                yield from results
            except Error as error:
                self.failures[profile.name or ""] = error

    def raise_failures(self) -> None:
        """The first failure gives the exit status."""
        if self.failures:
            (name, first), *others = self.failures.items()
            first.message = f"{name}: {first.message}"
            first.items = [f"{name}: {error.with_hint}" for name, error in others]
            raise first


def _prefetch(work: Callable[[Profile], Iterator[T]], profile: Profile) -> Iterator[T]:
    """This uses a daemon thread, since an executor's thread would keep Ctrl-C waiting for the provider."""
    queue: Queue[tuple[T] | Exception | None] = Queue(_PREFETCHED_ROWS)

    def fill() -> None:
        try:
            for item in work(profile):
                queue.put((item,))
            queue.put(None)
        except Exception as fault:
            queue.put(fault)

    def drain() -> Iterator[T]:
        for entry in iter(queue.get, None):
            if isinstance(entry, Exception):
                raise entry
            yield entry[0]

    Thread(target=fill, daemon=True).start()
    return drain()
