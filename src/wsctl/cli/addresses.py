from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import DryRun, Limit, Reason, Yes, choice_option, network_names, offer
from wsctl.cli.sheet_options import Columns, Constants, Encoding, sheet_file
from wsctl.errors import UsageError
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.inbox.policy.address_book import BookChanges

group = Group("Your own addresses: whose each one is, and which are the treasury.")

Address = Annotated[str, typer.Argument(help="The wallet.")]


@group.command("list", "wsctl addresses list")
def list_(
    cli: Cli,
    watched: Annotated[
        bool, typer.Option("--watched", help="Also list addresses known from subscriptions and deposits.")
    ] = False,
    limit: Limit = None,
) -> None:
    """List the address book."""
    from wsctl.inbox.policy.address_book import AddressRecord, listed

    rows = listed(cli.stored_profile("addresses"), watched)
    cli.out.rows(AddressRecord, rows, "address chain role reference source? since?", limit=limit)


@group.command(
    "set", "wsctl addresses set 0x2222222222222222222222222222222222222222 --chain bsc-mainnet --role treasury"
)
def set_(
    cli: Cli,
    address: Address,
    chain: Annotated[
        str, typer.Option(metavar="NAME", autocompletion=offer(network_names), help="Such as bsc-mainnet.")
    ],
    reference: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The reference for its deposits, if the provider gives none.")
    ] = None,
    role: Annotated[
        Literal["deposit", "treasury"] | None,
        choice_option("Your own transfers to a treasury are never held. A new address is for deposits."),
    ] = None,
    reason: Reason = None,
) -> None:
    """Put an address in the book. Options that you leave out keep their values."""
    from wsctl.inbox.policy import address_book

    profile = cli.stored_profile("addresses")
    try:
        plan = address_book.plan(profile, [address_book.wanted(address, chain, reference, role)])
    except ValueError as problem:
        raise UsageError(f"{problem}.") from None
    address_book.put(profile, plan.added + plan.changed, reason)
    _warn_of_unknown_chains(cli, plan)
    [entry] = plan.added + plan.changed + plan.unchanged
    sentence = f"Stored {entry.address} on {entry.chain} as a {entry.role} address in {cli.where}."
    cli.decide_again(address_book.record_of(entry), sentence)


@group.command("remove", "wsctl addresses remove 0x2222222222222222222222222222222222222222")
def remove(
    cli: Cli,
    address: Address,
    chain: Annotated[str | None, typer.Option(metavar="NAME", help="Only on this chain.")] = None,
    reason: Reason = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Take an address out of the book."""
    from wsctl.inbox.policy import address_book

    profile = cli.stored_profile("addresses")
    entries = address_book.in_book(profile, address, chain)
    if not dry_run:
        cli.out.confirm(f"Forget {entries[0].address}? Its past credits stand.", yes)
        address_book.remove(profile, entries, reason)
    record = {"address": entries[0].address, "chains": [entry.chain for entry in entries], "removed": not dry_run}
    cli.decide_again(record, f"Removed {entries[0].address} from {cli.where}.", dry_run)


@group.command("import", "wsctl addresses import wallets.csv")
def import_(
    cli: Cli,
    file: Annotated[Path, typer.Argument(help="A sheet with the columns chain, address, reference and role.")],
    column: Columns = None,
    constant: Constants = None,
    encoding: Encoding = None,
    reason: Reason = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Put every address in a spreadsheet in the book.

    One bad row stops it all. It asks first if it would change an entry, and an empty cell changes nothing.
    """
    from wsctl.books.wallets import read_book
    from wsctl.inbox.policy import address_book

    profile = cli.stored_profile("addresses")
    rows = read_book(profile, sheet_file(cli, file, column, constant, encoding))
    plan = address_book.plan(profile, rows)
    _warn_of_unknown_chains(cli, plan)
    if not dry_run:
        if plan.changed:
            entries = counted(len(plan.changed), "entry")
            cli.out.confirm(f"Change the reference or role of {entries}, such as {plan.changed[0].address}?", yes)
        address_book.put(profile, plan.added + plan.changed, reason)
    counts = {name: len(entries) for name, entries in plan._asdict().items()}
    summary = ", ".join(f"{count} {name}" for name, count in counts.items())
    cli.decide_again(counts, f"Imported addresses into {cli.where}: {summary}.", dry_run)


def _warn_of_unknown_chains(cli: Cli, plan: "BookChanges") -> None:
    from wsctl.inbox.policy.assets import unknown_chains

    if names := unknown_chains(cli.profile, (entry.chain for entries in plan for entry in entries)):
        cli.out.warn(f"No asset is on {', '.join(names[:5])}, so no deposit will match there. See `wsctl assets list`.")
