from typing import Annotated

import typer
from msgspec import Struct

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import DryRun, Yes
from wsctl.errors import UsageError
from wsctl.times import rfc3339

group = Group("How far each feed has been read. There is one cursor for each set of filters.")


class Listed(Struct):
    name: str
    cursor: str
    updated_at: str
    accepted_gaps: int


@group.command("list", "wsctl cursors list")
def list_(cli: Cli) -> None:
    """List the cursors."""
    cursors = cli.stored_profile("cursors").cursors
    gaps = [gap.cursor for gap in cursors.gaps()]
    rows = (Listed(name, c.value, rfc3339(c.updated_at), gaps.count(name)) for name, c in cursors.all().items())
    cli.out.rows(Listed, rows, "name updated_at accepted_gaps cursor?", empty="No feed has been read yet.")


@group.command("reset", "wsctl cursors reset all")
def reset(
    cli: Cli,
    name: Annotated[str, typer.Argument(help="As in `cursors list`. The one without filters is `all`.")] = "all",
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Forget a cursor, so that the next sync reads its feed from the start. No event is stored twice."""
    cursors = cli.stored_profile("cursors").cursors
    if name not in cursors.all():
        raise UsageError(f"There is no cursor {name!r}.", "See `wsctl cursors list`.", code="not_found")
    if not dry_run:
        cli.out.confirm(f"Read the feed {name} from its start next time?", yes)
        cursors.reset(name)
    cli.out.done({"name": name, "reset": not dry_run}, f"Reset the cursor {name} in {cli.where}.", dry_run)
