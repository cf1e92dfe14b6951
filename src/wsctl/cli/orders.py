import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.selection import AllProfiles, SelectedProfiles
from wsctl.cli.sheet_options import Columns, Constants, Encoding, Timezone, sheet_file
from wsctl.errors import UsageError

group = Group("Your own orders, set beside the deposits.")


@group.command(
    "match",
    "wsctl orders match orders.csv --all --tolerance 0.5",
    "wsctl orders match shop.xlsx --column amount=Total --constant asset=USDT --timezone Asia/Shanghai",
)
def match(
    cli: Cli,
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help="A sheet with order_id, amount, asset, and address or reference.")
    ],
    column: Columns = None,
    constant: Constants = None,
    encoding: Encoding = None,
    timezone: Timezone = None,
    tolerance: Annotated[str, typer.Option(metavar="X", help="The shortfall that still counts as paid.")] = "0",
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit 1 unless every row is paid.")] = False,
    all_profiles: AllProfiles = False,
) -> None:
    """Say which orders are paid, underpaid, overpaid, late or unpaid. It changes nothing.

    The columns chain, created_at and expires_at are optional. Only creditable deposits pay, each at most one order.
    """
    from wsctl.books.matching import OrderOutcome
    from wsctl.books.orders import OrderMatch
    from wsctl.inbox.overlap import refuse_doubles

    if not re.fullmatch(r"[0-9]{1,40}(\.[0-9]{1,40})?", tolerance):
        raise UsageError("--tolerance is in whole tokens, with a point and no separators, such as 0.5.")
    selected, statuses = SelectedProfiles(cli, all_profiles, "transfers"), Counter[str]()
    selected.raise_failures()  # without one profile's deposits, its orders would pass for unpaid
    refuse_doubles(selected.profiles, None)
    run = OrderMatch(sheet_file(cli, path, column, constant, encoding, timezone), cli.out.progress)

    def outcomes() -> Iterator[OrderOutcome]:
        for outcome in run.outcomes(selected.profiles, Decimal(tolerance)):
            statuses[outcome.status] += 1
            yield outcome

    cli.out.rows(OrderOutcome, outcomes(), "order_id status expected received transfer_ids~")
    if cli.out.format == "table":
        cli.out.note(", ".join(f"{count} {status}" for status, count in statuses.most_common()) + ".")
    for remark in run.warnings():
        cli.out.warn(remark)
    raise typer.Exit(exit_code and {*statuses} != {"paid"})
