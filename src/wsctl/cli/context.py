"""What every command is handed: the output, and the profile and API that the shared options select."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING

import typer

from wsctl.errors import CredentialError, UsageError
from wsctl.providers import PROVIDERS
from wsctl.words import counted

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from pathlib import Path

    from msgspec import Struct

    from wsctl.cli.output import Output
    from wsctl.profile.home import Home
    from wsctl.profile.profile import Profile
    from wsctl.profile.unlock import Unlocker
    from wsctl.providers.api import Api
    from wsctl.providers.provider import Provider
    from wsctl.providers.signing import Key

_WORK_WITHOUT_DECIDING = {"listen", "status", "profile", "keys", "webhooks", "deliveries", "api", "verify", "audit"}
"""Opening a profile normally decides its waiting webhooks first, which writes to the store. These commands skip that,
since they must work on a store that is locked or full. Those that need the decisions make them themselves.
"""


def mounted_under(ctx: typer.Context) -> Provider | None:
    """The provider whose group the command was reached through, as in `wsctl waas webhooks list`."""
    return PROVIDERS.get([*ctx.command_path.split(), ""][1])


def require_features(ctx: typer.Context, provider: Provider) -> None:
    """Raises if the provider lacks a feature that the command, or a group above it, was mounted as needing."""
    for feature, name in ctx.meta.get("features", {}).items():
        provider.require(feature, name)


class Cli(typer.Context):
    @cached_property
    def out(self) -> Output:
        from wsctl.cli.output import Output

        self.obj.out = Output(self.meta.get("output", "table"))
        return self.obj.out  # type: ignore[no-any-return]

    @cached_property
    def home(self) -> Home:
        from wsctl.profile.home import Home

        return Home()

    @property
    def named_provider(self) -> Provider | None:
        """The value of --provider."""
        return PROVIDERS.get(self.meta.get("provider", ""))

    @property
    def required_provider(self) -> Provider:
        if self.named_provider is None:
            raise UsageError("Missing option '--provider'.", f"Choose one of: {', '.join(PROVIDERS)}.")
        return self.named_provider

    @cached_property
    def profile_name(self) -> str | None:
        """The stored profile that the command acts on, if there is one."""
        group = mounted_under(self)
        names: list[str] = self.meta.get("profile", [])
        if len({*names}) > 1:
            raise UsageError("This command takes one --profile.")
        if self.named_provider and (names or group not in (None, self.named_provider)):
            raise UsageError("--provider uses the environment alone: it cannot go with a profile or another provider.")
        if self.named_provider:
            return None
        if names and group and (actual := self.home.provider(names[0])) is not group:
            raise UsageError(f"The profile {names[0]!r} is for {actual.title}, not {group.title}.")
        return names[0] if names else self.home.choose(group)

    @cached_property
    def provider(self) -> Provider:
        """Needs no unlocking. Raises if the provider lacks a feature that the command needs."""
        group = mounted_under(self)
        provider = self.home.provider(self.profile_name) if self.profile_name else self.named_provider or group
        if provider:
            require_features(self, provider)
        in_environment = provider and any(os.environ.get(name) for name in provider.variables.values())
        if not provider or not (self.profile_name or self.named_provider or in_environment):
            name = provider.name if provider else "P"
            raise CredentialError(
                f"There is no {provider.title if provider else 'active'} profile.",
                f"Create one with `wsctl profile add NAME --provider {name}`, pick one with -p, "
                f"or pass `--provider {name}` to use that provider's environment variables.",
                code="no_profile",
            )
        if self.profile_name is None:
            self.out.selector = f"--provider {provider.name}"
        elif self.profile_name != self.home.choose():
            self.out.selector = f"-p {self.profile_name}"
        return provider

    @cached_property
    def profile(self) -> Profile:
        provider = self.provider
        if self.profile_name:
            return self.open(self.profile_name)
        from wsctl.profile.profile import Profile

        return self._register(Profile.from_environment(provider))

    def stored_profile(self, what: str) -> Profile:
        self.profile.require_storage(what)
        return self.profile

    def profile_of(self, provider: Provider) -> Profile | None:
        """The profile for this provider, if any, for commands that learn the provider from their input, such as a
        capture.
        """
        if self.named_provider:
            return self.profile if self.named_provider is provider else None
        names = [name for name in self.meta.get("profile", []) if self.home.provider(name) is provider]
        if len(names) > 1:
            raise UsageError(f"{' and '.join(names)} are both {provider.title} profiles.", "Pick one.")
        name = next(iter(names), None) if "profile" in self.meta else self.home.choose(provider)
        return self.open(name) if name else None

    def profile_with_keys(self, provider: Provider) -> Profile:
        if (profile := self.profile_of(provider)) is None:
            raise CredentialError(
                f"There is no key for a {provider.title} webhook.",
                f"Pass --key-file FILE, pick a {provider.title} profile with -p, or pass "
                f"`--provider {provider.name}` to use its environment variables.",
                code="no_profile",
            )
        profile.require(["api-secret" if profile.keys.signs_with_api_secret else "webhook-key"])
        return profile

    def keys_in(self, path: Path) -> list[Key]:
        from wsctl.files import read_text
        from wsctl.profile.keys import parse_key_file

        if (slot := f"keys in {path}") not in self.meta:  # a pipe can be read only once
            self.meta[slot] = parse_key_file(read_text(path), path)
            self.out.redact.hide(key.secret for key in self.meta[slot])
        return list(self.meta[slot])

    def open(self, name: str) -> Profile:
        """Opens a profile and upgrades an older format. For most commands, it also decides the waiting webhooks."""
        from wsctl.ingest.opening import upgrade_if_old
        from wsctl.profile import audit
        from wsctl.profile.lifecycle import open_profile

        profile = self._register(open_profile(self.home, name, self.unlocker))
        upgrade_if_old(profile, self.out.progress)
        self._audit_seqs[name] = audit.last_seq(profile.db)
        if _WORK_WITHOUT_DECIDING.isdisjoint(self.command_path.split()[1:3]):
            self.catch_up(profile)
        return profile

    def catch_up(self, profile: Profile) -> None:
        from wsctl.ingest.opening import catch_up

        catch_up(profile, self.out.progress)

    def several_names(self, all_profiles: bool) -> list[str]:
        """Empty unless --all was given, or -p more than once."""
        names = [*dict.fromkeys(self.meta.get("profile", []))]
        if all_profiles and (names or self.named_provider):
            raise UsageError("--all cannot be combined with -p or --provider.")
        if not all_profiles:
            return names if len(names) > 1 else []
        group = mounted_under(self)
        return [name for name in self.home.names() if group is None or self.home.provider(name) is group]

    def several(self, all_profiles: bool, what: str) -> list[Profile]:
        """For a command that must fail unless every selected profile opens."""
        if not (names := self.several_names(all_profiles)) and self.provider:  # raises if there is no profile at all
            names = [self.profile_name or self.stored_profile(what).name or ""]
        return [self.open(name) for name in names]

    @property
    def where(self) -> str:
        """What the command acts on, in words for a message: `profile prod`, or `the WaaS account`."""
        return f"profile {self.profile_name}" if self.profile_name else f"the {self.provider.title} account"

    def unless_unchanged(self, sentence: str, profile: Profile | None = None) -> str:
        """Every change is in the audit log, so a command that has added nothing to it has changed nothing."""
        from wsctl.profile import audit

        profile = profile or self.profile
        if audit.last_seq(profile.db) > self._audit_seqs[profile.name]:
            return sentence
        return f"Changed nothing in profile {profile.name}: it was so already."

    @cached_property
    def _audit_seqs(self) -> dict[str | None, int]:
        """The newest entry of each profile's audit log when this command opened it."""
        return {}

    def decide_again(self, record: Struct | Mapping[str, object], sentence: str, dry_run: bool = False) -> None:
        """After a change to an asset, an address or a node, decides the affected transfers again. Then reports the
        change, with the number of transfers that it changed.
        """
        from msgspec import Struct, structs

        from wsctl.inbox.redecide import decide_marked

        fields = structs.asdict(record) if isinstance(record, Struct) else record
        changed = decide_marked(self.profile, self.out.progress)
        effect = f" That changed {counted(changed, 'transfer')}." if changed else ""
        sentence = sentence if dry_run else self.unless_unchanged(sentence)
        self.out.done({**fields, "transfers_changed": changed}, sentence + effect, dry_run)

    @cached_property
    def api(self) -> Api:
        return self.api_of(self.profile)

    def api_of(self, profile: Profile) -> Api:
        return profile.provider.api(profile.account(), self.trace)

    @property
    def trace(self) -> Callable[[str], None] | None:
        return self.out.note if self.meta.get("debug") else None

    @cached_property
    def unlocker(self) -> Unlocker:
        from wsctl.profile.unlock import Unlocker

        return Unlocker()

    def _register(self, profile: Profile) -> Profile:
        self.out.redact.hide(profile.secrets())
        self.call_on_close(profile.db.close)
        return profile
