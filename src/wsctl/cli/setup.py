"""The commands of `profile` that keep profiles in a file."""

from pathlib import Path
from typing import Annotated

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import command
from wsctl.cli.options import DryRun, Yes
from wsctl.cli.profile import OptionalName
from wsctl.cli.selection import AllProfiles
from wsctl.errors import Error, UsageError
from wsctl.words import counted


@command("wsctl profile dump --all > wsctl.toml")
def dump(cli: Cli, name: OptionalName = None, all_profiles: AllProfiles = False) -> None:
    """Print profiles as the TOML that `profile apply` reads. It names the variable or file of each secret."""
    from wsctl.manage.setup.dumping import as_toml, entry_of

    if name and all_profiles:
        raise UsageError("Give a name or --all, and not both.")
    profiles = [cli.open(name)] if name else cli.several(all_profiles, "settings")
    entries = {profile.name or "": entry_of(profile) for profile in profiles}
    if cli.out.format in ("json", "jsonl"):
        cli.out.document({"profiles": entries})
    else:
        cli.out.write(as_toml(entries))


@command("wsctl profile apply wsctl.toml", "wsctl profile apply wsctl.toml --dry-run --exit-code")
def apply(
    cli: Cli,
    file: Annotated[Path, typer.Argument(help="The profiles, as `profile dump` prints them.")],
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit 1 if the plan is not empty.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Make profiles as a file describes them.

    It checks the whole file, shows its plan, and asks. It removes nothing that the file leaves out.
    """
    from functools import cache

    from wsctl.forwarding.app import common_secret
    from wsctl.manage.setup.applying import Change, ProfilePlan, Tools
    from wsctl.manage.setup.file import SetupFile
    from wsctl.profile.lifecycle import add_profile, check_new
    from wsctl.providers.records import Settings

    setup, known = SetupFile(file), cli.home.names()
    existing = {name: cli.open(name) for name in setup.profiles if name in known}
    tools, plans = Tools(cli.api_of, cli.out.redact.hide, cache(cli.out.warn), cli.trace), list[ProfilePlan]()
    secret = common_secret(existing.values())
    for name in setup.profiles:
        plans.append(plan := ProfilePlan(setup, name, existing.get(name), secret, tools))
        if not plan.existing:
            with setup.at("profiles", name):
                check_new(cli.home, name, plan.store, [other.name for other in plans[:-1]])
    changes = [change for plan in plans for change in plan.changes]
    cli.out.rows(Change, changes, "profile action target detail~", empty="Nothing to change.")
    if not dry_run:
        cli.out.confirm(f"Make {counted(len(changes), 'change')}?", yes or not changes)
        for plan in plans:
            if not plan.existing:
                add_profile(
                    cli.home, plan.name, plan.provider, Settings(plan.provider.base_url), plan.store, cli.unlocker, None
                )
            cli.catch_up(profile := plan.existing or cli.open(plan.name))
            try:
                plan.carry_out(profile)
            except Error:
                cli.out.warn(
                    f"It stopped part of the way through {plan.name}. Apply the file again to do what is left."
                )
                raise
            cli.catch_up(profile)
        if changes:
            cli.out.note(f"Made {counted(len(changes), 'change')}. To see what is left: `wsctl status --ready --all`")
        if told := next((c.profile for c in changes if (c.action, c.target) == ("keys.set", "forward-secret")), None):
            cli.out.note(f"Your app needs the secret from `wsctl keys export forward-secret -p {told}`.")
    raise typer.Exit(bool(exit_code and changes))
