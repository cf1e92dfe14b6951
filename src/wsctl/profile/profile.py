"""An unlocked profile."""

import os
from collections.abc import Iterable, Mapping
from typing import Self

from wsctl import jsontext, suggestions
from wsctl.errors import CredentialError
from wsctl.profile.cursors import Cursors
from wsctl.profile.journal import Journal
from wsctl.profile.keys import CREDENTIALS, Keys
from wsctl.profile.settings import changed
from wsctl.profile.unlock import Lock, from_environment
from wsctl.profile.vault import Vault
from wsctl.providers.events import Reader
from wsctl.providers.provider import Provider
from wsctl.providers.records import Account, Settings, missing_error
from wsctl.providers.signing import ANY_KEY, Key, Trust
from wsctl.store.schema import migrate
from wsctl.store.sqlite import Sqlite


class Profile:
    """Reads go to the store each time, so that another process's change is seen at once."""

    def __init__(self, name: str | None, provider: Provider, vault: Vault) -> None:
        self.name = name
        """None for a profile that lives in memory."""
        self.provider = provider
        self.vault = vault
        self.db = vault.db
        self.keys = Keys(vault, provider)
        self.journal = Journal(vault)
        self.cursors = Cursors(vault)

    @classmethod
    def scratch(cls, provider: Provider, settings: Settings, *, spill: bool = False) -> Self:
        db = Sqlite(None, spill=spill)
        migrate(db)
        db.set_meta("provider", provider.name)
        profile = cls(None, provider, Vault.create(db, Lock("key", b""), os.urandom(32)))
        profile.settings = settings
        return profile

    @classmethod
    def from_environment(cls, provider: Provider) -> Self:
        found = {name: from_environment(variable) for name, variable in provider.variables.items()}
        values = {name: value.strip() for name, value in found.items() if value}
        profile = cls.scratch(provider, Settings())
        profile.configure(values)
        return profile

    def configure(self, values: Mapping[str, str], key_id: str = ANY_KEY) -> None:
        """Store settings and secrets by their names on the command line."""
        for name, value in values.items():
            if name == "webhook-key":
                self.keys.add(Key(key_id, value))
            elif name in CREDENTIALS:
                self.keys.set_credential(name, value)
            else:
                self.settings = changed(self.settings, self.provider, {name: value})

    def reopen(self) -> "Profile":
        """The same profile on its own connection, for another thread."""
        return Profile(self.name, self.provider, self.vault.on(self.db.reopen()))

    @property
    def settings(self) -> Settings:
        return self.vault.get("settings", Settings) or Settings()

    @settings.setter
    def settings(self, settings: Settings) -> None:
        """Settings that affect decisions are also stored unsealed, since the writer process has no key."""
        with self.db.transaction():
            self.vault.put("settings", settings)
            self.db.set_meta("options", jsontext.encode(self.provider.deciding(settings.options)).decode())

    @property
    def callback_paths(self) -> tuple[str, ...]:
        return self.settings.callback_paths or (self.provider.default_path,)

    def account(self) -> Account:
        return Account(self.settings, self.keys.credentials(), self.missing(self.provider.needs_to_manage))

    def trust(self) -> Trust:
        settings = self.settings
        sign_query = self.provider.signs_query(settings.options)
        return Trust(self.keys.webhook_keys(), settings.callback_paths, settings.tenant_id, sign_query)

    def reader(self) -> Reader:
        return self.provider.reader(self.settings.options)

    def secrets(self) -> list[str]:
        """Everything that must never be printed."""
        keys = self.keys.webhook_keys().values()
        webhook_secrets = [key.secret for key in keys] if self.provider.scheme.symmetric else []
        return [*self.keys.credentials().values(), *self.keys.retiring_forward_secrets(), *webhook_secrets]

    def missing(self, needs: Iterable[str]) -> dict[str, str]:
        """The needed settings and secrets that the profile lacks, each with the way to supply it."""
        settings = self.settings
        have = {name: getattr(settings, option.field) for name, option in self.provider.options.items() if option.field}
        have |= {"base-url": settings.base_url, "webhook-key": self.keys.webhook_keys(), **settings.options}
        have |= self.keys.credentials()
        return {need: self._how_to_set(need) for need in needs if not have.get(need)}

    def require(self, needs: Iterable[str]) -> None:
        if missing := self.missing(needs):
            raise missing_error(missing)

    def require_tenant(self) -> None:
        """Where one key signs for every customer, only the tenant shows that an event is ours."""
        if self.provider.scheme.shared_between_tenants:
            self.require(name for name, option in self.provider.options.items() if option.field == "tenant_id")

    def require_storage(self, what: str) -> None:
        if self.name is None:
            hint = f"Create one with `wsctl profile add NAME --provider {self.provider.name}`."
            raise CredentialError(f"Storing {what} needs a profile.", hint, code="profile_required")

    @property
    def selector(self) -> str:
        """The options that make a command act on this profile."""
        return f"-p {self.name}" if self.name else f"--provider {self.provider.name}"

    def command(self, words: str) -> str:
        return suggestions.with_selector(f"wsctl {words}", self.selector)

    def _how_to_set(self, need: str) -> str:
        if self.name is None:
            variable = self.provider.variables.get(need)
            return f"export {variable}=…" if variable else "use a profile or --key-file"
        if need == "webhook-key" and "endpoints" not in self.provider.lacks:
            return self.command("webhooks register --url URL")
        if need in (*CREDENTIALS, "webhook-key"):
            return self.command("keys set webhook-key --key-id ID" if need == "webhook-key" else f"keys set {need}")
        placeholder = self.provider.options[need].placeholder if need in self.provider.options else "URL"
        return self.command(f"profile set {need}={placeholder}")
