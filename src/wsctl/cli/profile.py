from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from msgspec import Struct

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import DryRun, Yes, assignments, choice_option, offer, profile_names
from wsctl.errors import StoreUnavailable
from wsctl.providers import PROVIDERS
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.profile.profile import Profile

group = Group("A profile is one account at one provider, in one file.")

NewName = Annotated[str, typer.Argument(metavar="NAME", help="A name for the profile.")]
Name = Annotated[str, typer.Argument(autocompletion=offer(profile_names), help="The profile.")]
OptionalName = Annotated[
    str | None,
    typer.Argument(autocompletion=offer(profile_names), help="The profile (default: the active one)."),
]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="The root of the provider's API.")]
CallbackPaths = Annotated[
    list[str] | None,
    typer.Option("--callback-path", metavar="PATH", help="A path that the provider posts to."),
]
TenantId = Annotated[str | None, typer.Option(metavar="ID", help="WaaS: your tenant. Events of others are refused.")]
AuthRecipe = Annotated[str | None, typer.Option(metavar="FILE", help="WaaS: how management requests are signed.")]
Store = Annotated[str | None, typer.Option(metavar="URL", help="Keep the profile in PostgreSQL, to share it.")]
Unlock = Annotated[
    Literal["key", "passphrase", "keychain"] | None,
    choice_option("How it is locked. By default, the first that is available."),
]


def _settings(ctx: typer.Context, incomplete: str) -> list[str]:
    """Completes the names of settings: those of the selected profile's provider, or all if there is no profile."""
    from wsctl.profile.home import Home

    home = Home()
    provider = home.providers().get(ctx.meta.get("profile", [home.choose()])[0] or "")
    names = [
        "base-url",
        "callback-path",
        *(name for p in PROVIDERS.values() if provider in (p, None) for name in p.options),
    ]
    return [f"{name}=" for name in names if name.startswith(incomplete)]


class Listed(Struct):
    name: str
    provider: str | None
    """Null if the file cannot be read."""
    active: bool
    path: str


@group.command("add", "wsctl profile add prod --provider walletshield")
def add(
    cli: Cli,
    name: NewName,
    base_url: BaseUrl = None,
    callback_paths: CallbackPaths = None,
    tenant_id: TenantId = None,
    auth_recipe: AuthRecipe = None,
    store: Store = None,
    unlock: Unlock = None,
) -> None:
    """Create a profile for the --provider, and say what it still needs."""
    from wsctl.profile.lifecycle import add_profile
    from wsctl.profile.settings import changed
    from wsctl.providers.records import Settings

    provider = cli.required_provider
    values = _given(base_url, tenant_id, auth_recipe)
    settings = changed(Settings(provider.base_url), provider, values, callback_paths or ())
    if add_profile(cli.home, name, provider, settings, store, cli.unlocker, unlock):
        cli.out.note("Joined the existing store, with its settings, keys and events.")
    _show(cli, cli.open(name), f"Created profile {name} for {provider.title}.")


@group.command("list", "wsctl profile list")
def list_(cli: Cli) -> None:
    """List the profiles, without unlocking them."""
    home = cli.home
    rows = (Listed(n, p.name if p else None, n == home.active, str(home.path(n))) for n, p in home.providers().items())
    cli.out.rows(Listed, rows, "name provider active path?", empty="No profiles yet: see `wsctl profile add`.")


@group.command("show", "wsctl profile show prod")
def show(cli: Cli, name: OptionalName = None) -> None:
    """Show a profile's settings and what it still needs."""
    _show(cli, cli.open(name) if name else cli.profile)


@group.command("use", "wsctl profile use prod")
def use(cli: Cli, name: Name) -> None:
    """Make a profile the active one."""
    was_active = cli.home.active == name
    cli.home.activate(name)
    sentence = (
        f"Changed nothing: {name} is the active profile." if was_active else f"Made profile {name} the active one."
    )
    cli.out.done({"active": name}, sentence)


@group.command("set", "wsctl profile set --callback-path /hooks/pqpa sign-query=true")
def set_(
    cli: Cli,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="SETTING=VALUE", autocompletion=_settings, help="An empty value removes the setting."),
    ] = None,
    base_url: BaseUrl = None,
    callback_paths: CallbackPaths = None,
    tenant_id: TenantId = None,
    auth_recipe: AuthRecipe = None,
) -> None:
    """Change settings. With no setting, list those that the provider has."""
    from wsctl.inbox.policy.settings import change_settings

    words = list(words or [])
    named = words.pop(0) if words and words[0] in cli.home.names() else None
    values = _given(base_url, tenant_id, auth_recipe) | assignments(words, "A setting")
    profile = cli.open(named) if named else cli.stored_profile("settings")
    if not values and not callback_paths:
        meanings = {name: option.meaning for name, option in profile.provider.options.items()}
        cli.out.record(meanings)
        cli.out.note("Change one with SETTING=VALUE. There are also --base-url and --callback-path.")
        return
    cli.catch_up(profile)
    changes = change_settings(profile, values, callback_paths or (), cli.out.progress)
    names = [*(name for name, value in values.items() if value), *["callback-path"] * bool(callback_paths)]
    changed = {"set": names, "removed": [name for name, value in values.items() if not value]}
    summary = " and ".join(f"{verb} {', '.join(some)}" for verb, some in changed.items() if some)
    _show(cli, profile, cli.unless_unchanged(f"{summary[0].upper()}{summary[1:]} in profile {profile.name}.", profile))
    if changes:
        cli.out.note(f"That changed {counted(changes, 'stored transfer')}.")


@group.command("remove", "wsctl profile remove staging --yes")
def remove(
    cli: Cli,
    name: Name,
    delete_events: Annotated[bool, typer.Option("--delete-events", help="Destroy its inbox too.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Delete a profile and its keys.

    A PostgreSQL store stays for the other machines, unless --delete-events is given.
    """
    from wsctl.profile.removal import events_to_delete, remove_profile

    events = events_to_delete(cli.home, name, delete_events)
    if not dry_run:
        cli.out.confirm(
            f"Delete the profile {name}, its keys and {'all its' if events is None else events} events?", yes
        )
        remove_profile(cli.home, name, delete_events)
    cli.out.done({"name": name, "events": events, "removed": not dry_run}, f"Deleted profile {name}.", dry_run)


@group.command("export", "wsctl profile export --out prod.backup")
def export(
    cli: Cli,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it. The file must be new.")],
    name: OptionalName = None,
) -> None:
    """Write a complete snapshot, also while `listen` runs.

    Its secrets are sealed with WSCTL_EXPORT_PASSPHRASE, WSCTL_PASSPHRASE or a passphrase that you type.
    Its events are not sealed.
    """
    from wsctl.profile.backup import export_profile

    profile = cli.open(name) if name else cli.stored_profile("an export")
    with suppress(StoreUnavailable):  # on a full disk, the export takes the backlog as it is
        cli.catch_up(profile)
    counts = export_profile(profile, out)
    cli.out.done({"file": str(out), **counts}, f"Exported profile {profile.name} to {out}, with {_contents(counts)}.")


@group.command("import", "wsctl profile import prod prod.backup --store postgresql://db.internal/payments")
def import_(
    cli: Cli,
    name: NewName,
    file: Annotated[Path, typer.Argument(help="A file from `profile export`.")],
    store: Store = None,
    unlock: Unlock = None,
) -> None:
    """Create a profile from an export, and check that every row arrived."""
    from wsctl.ingest.upgrade import finish_restore
    from wsctl.profile.backup import import_profile

    finish = partial(finish_restore, progress=cli.out.progress)
    counts = import_profile(cli.home, name, file, store, cli.unlocker, unlock, finish)
    cli.out.done({"name": name, **counts}, f"Created profile {name} from {file}, with {_contents(counts)}.")


@group.command("rekey", "WSCTL_NEW_KEY_FILE=new.key wsctl profile rekey --yes")
def rekey(cli: Cli, name: OptionalName = None, unlock: Unlock = None, yes: Yes = False) -> None:
    """Lock the profile with a new secret, from WSCTL_NEW_KEY, WSCTL_NEW_PASSPHRASE, a prompt or the keychain."""
    from wsctl.profile import lifecycle

    name = name or cli.profile_name or cli.stored_profile("a new key").name
    assert name
    cli.out.confirm(f"The present key will no longer open {name}. Go on?", yes)
    cli.open(name).db.close()  # opening upgrades an older format
    method = lifecycle.rekey(cli.home, name, cli.unlocker, unlock)
    cli.out.done({"name": name, "unlock": method}, f"Locked profile {name} with a new {method}.")
    cli.out.note("Restart any `wsctl listen` on this profile with the new key.")
    cli.out.note("Other machines that share its store must `wsctl profile remove` it, and add it again.")


def _given(base_url: str | None, tenant_id: str | None, auth_recipe: str | None) -> dict[str, str]:
    values = {"base-url": base_url, "tenant-id": tenant_id, "auth-recipe": auth_recipe}
    return {name: value for name, value in values.items() if value is not None}


def _contents(counts: Mapping[str, int]) -> str:
    return f"{counted(counts['events'], 'event')} and {counted(counts['transfers'], 'transfer')}"


def _show(cli: Cli, profile: "Profile", change: str | None = None) -> None:
    from wsctl.inbox.repository import assets, nodes
    from wsctl.profile.vault import lock_of

    provider, settings = profile.provider, profile.settings
    missing = profile.missing([*provider.needs_to_manage, *provider.needs_to_receive])
    fields = {
        "name": profile.name,
        "provider": provider.name,
        "active": profile.name is not None and profile.name == cli.home.active,
        "base_url": settings.base_url,
        "callback_paths": list(profile.callback_paths),
        "tenant_id": settings.tenant_id,
        "auth_recipe": settings.auth_recipe is not None,
        "options": settings.options,
        "store": profile.db.location,
        "unlock": lock_of(profile.db).method if profile.name else None,
        "missing": list(missing),
    }
    if change:
        cli.out.done(fields, change)
    else:
        cli.out.record(fields, omit=[name for name, value in fields.items() if not value and name != "active"])
    for need, command in missing.items():
        cli.out.note(f"It still needs its {need}: `{command}`")
    if profile.name and not nodes.names(profile.db) and not any(a.trust_provider for a in assets.stored(profile.db)):
        node, trust = profile.command("chain add CHAIN"), profile.command("assets set NETWORK ASSET --trust-provider")
        cli.out.note(f"To credit deposits, it still needs a node: `{node}`. Or take the provider's word: `{trust}`")


group.mount("dump", "setup:dump", "Print profiles as a file, without their secrets.")
group.mount("apply", "setup:apply", "Make profiles as a file describes them.")
