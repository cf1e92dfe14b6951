from heapq import merge
from typing import Annotated

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import Limit, Since, Until
from wsctl.cli.selection import AllProfiles, SelectedProfiles
from wsctl.times import zoned_time

group = Group("Who changed what, and why.")


@group.command("list", "wsctl audit list --since 7d", "wsctl audit list --target act_123")
def list_(
    cli: Cli,
    target: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this transfer, credit key, address, key or setting.")
    ] = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    all_profiles: AllProfiles = False,
) -> None:
    """List rulings, and changes of keys, settings, assets, addresses, cursors and forwarding, newest first."""
    from wsctl.inbox.history import audit_targets
    from wsctl.profile import audit

    selected = SelectedProfiles(cli, all_profiles, "the audit log")
    lists = (
        audit.entries(profile.db, profile.name, since, until, audit_targets(profile, target) if target else None)
        for profile in selected.profiles
    )
    found = merge(*lists, key=lambda entry: zoned_time(entry.at) or 0, reverse=True)
    cli.out.rows(audit.AuditRecord, found, selected.columns("at actor action target detail? reason~"), limit=limit)
    selected.raise_failures()
