from collections.abc import Iterator
from heapq import merge
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import Limit, Since, Until
from wsctl.cli.selection import AllProfiles, SelectedProfiles
from wsctl.cli.table import Derived
from wsctl.providers.amounts import readable

if TYPE_CHECKING:
    from wsctl.profile.profile import Profile

group = Group("Every credit, and every reversal of one. No entry is ever changed or deleted.")

_COLUMNS = "seq at kind amount symbol reference basis transfer_id^ actor? reason~"
_DERIVED: Derived = {
    "amount": lambda entry: "-" * (entry.kind == "reversal") + f"{readable(entry.amount, entry.amount_raw)}"
}


@group.command("list", "wsctl ledger list --since 2026-10-01 --until 2026-11-01", "wsctl ledger list --reference alice")
def list_(
    cli: Cli,
    since: Since = None,
    until: Until = None,
    reference: Annotated[str | None, typer.Option(metavar="TEXT", help="Only this customer or order.")] = None,
    address: Annotated[
        str | None, typer.Option("--address", metavar="ADDRESS", help="Only this address of yours.")
    ] = None,
    limit: Limit = None,
    all_profiles: AllProfiles = False,
) -> None:
    """List credits and reversals, oldest first.

    The period goes by when each entry was written, so a month that has ended never changes.
    """
    from wsctl.inbox.records import EntryRecord, entry_record
    from wsctl.inbox.repository import ledger

    def found_in(profile: "Profile") -> Iterator[tuple[float, EntryRecord]]:
        found = ledger.find(profile.db, since, until, reference, address and address.strip())
        return ((entry.at, entry_record(profile, entry)) for entry in found)

    selected = SelectedProfiles(cli, all_profiles, "the ledger")
    records = map(itemgetter(1), merge(*map(found_in, selected.profiles), key=itemgetter(0)))
    empty = "The ledger has no such entry."
    cli.out.rows(EntryRecord, records, selected.columns(_COLUMNS), limit=limit, empty=empty, derived=_DERIVED)
    selected.raise_failures()
