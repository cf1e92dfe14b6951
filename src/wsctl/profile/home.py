"""The folder of profiles. Nothing here unlocks one."""

import os
import re
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from wsctl.errors import CredentialError, InputError, UsageError
from wsctl.files import write_private
from wsctl.providers import PROVIDERS
from wsctl.providers.provider import Provider

if TYPE_CHECKING:
    from wsctl.store.database import Database


def provider_of(db: "Database") -> Provider:
    from wsctl.store.schema import format_version

    provider = PROVIDERS.get(db.meta("provider") or "") if format_version(db) else None
    if provider is None:
        raise InputError(f"{db.location} is not a wsctl profile.", code="not_a_profile")
    return provider


class Home:
    def __init__(self, folder: Path | str | None = None) -> None:
        if folder := folder or os.environ.get("WSCTL_HOME"):
            self.folder = Path(folder).expanduser()
        else:
            import platformdirs

            self.folder = platformdirs.user_data_path("wsctl", appauthor=False)

    def names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("[!.]*.db"))

    def path(self, name: str) -> Path:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,47}", name):
            raise UsageError(f"{name!r} is not a profile name.", "Use up to 48 letters, digits, - _ and dots.")
        return self.folder / f"{name}.db"

    def existing(self, name: str) -> Path:
        if not (path := self.path(name)).exists():
            hint = f"There are: {', '.join(self.names())}." if self.names() else "Create it with `wsctl profile add`."
            raise CredentialError(f"There is no profile {name!r}.", hint, code="no_profile")
        return path

    def provider(self, name: str) -> Provider:
        from wsctl.store.sqlite import Sqlite

        with closing(Sqlite(self.existing(name))) as db:
            return provider_of(db)

    def providers(self) -> dict[str, Provider | None]:
        """An unreadable file gets None, so that it does not hide the other profiles."""
        found: dict[str, Provider | None] = dict.fromkeys(self.names())
        for name in found:
            with suppress(InputError):
                found[name] = self.provider(name)
        return found

    @property
    def active(self) -> str | None:
        with suppress(FileNotFoundError):
            name = (self.folder / "active").read_text().strip()
            return name if name in self.names() else None
        return None

    def activate(self, name: str) -> None:
        self.existing(name)
        write_private(self.folder / "active", name + "\n")

    def choose(self, provider: Provider | None = None) -> str | None:
        """The profile to use when none is named: the current one, or else the provider's only one."""
        current = os.environ.get("WSCTL_PROFILE") or self.active
        if provider is None or (current and self.provider(current) is provider):
            return current
        names = [name for name, found in self.providers().items() if found is provider]
        if len(names) > 1:
            raise UsageError(f"There are several {provider.title} profiles: {', '.join(names)}.", "Pick one with -p.")
        return names[0] if names else None
