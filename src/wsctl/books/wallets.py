"""A sheet with one row for each address, for the address book or for subscriptions."""

from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

from wsctl.books.sheets.columns import Column
from wsctl.books.sheets.sheet import Sheet, SheetFile
from wsctl.books.sheets.words import ADDRESS, CHAIN, REFERENCE, chain_named, is_label_of_a_total
from wsctl.errors import BadRows, InputError
from wsctl.inbox.batch import assets_of
from wsctl.inbox.policy.address_book import BookRow, wanted
from wsctl.profile.profile import Profile
from wsctl.providers.walletshield import subscriptions
from wsctl.providers.walletshield.subscriptions import SubscriptionRequest, Terms

T = TypeVar("T", bound=Hashable)


def read_book(profile: Profile, file: SheetFile) -> list[BookRow]:
    own_chains = {asset.chain for asset in assets_of(profile).listed() if asset.chain}

    def parse(cells: dict[str, str]) -> BookRow:
        chain = chain_named(cells["chain"], own_chains)
        return wanted(cells["address"], chain, cells.get("reference"), cells.get("role"))

    return [*_distinct_rows(file, {"role": Column("role")}, parse, lambda row: row[:2], "Nothing was changed.")]


def read_subscriptions(file: SheetFile, terms: Terms) -> dict[SubscriptionRequest, int]:
    """Each distinct row with its line."""

    def parse(cells: dict[str, str]) -> SubscriptionRequest:
        return subscriptions.wanted(chain_named(cells["chain"]), cells["address"], cells.get("reference"), terms)

    return _distinct_rows(file, {}, parse, lambda row: (row.network, row.address), "Nothing was sent.")


def _distinct_rows(
    file: SheetFile,
    more_columns: Mapping[str, Column],
    parse: Callable[[dict[str, str]], T],
    address_of: Callable[[T], Hashable],
    hint: str,
) -> dict[T, int]:
    """Maps each distinct row to its line. One error lists all the bad rows.

    `parse` raises ValueError, with the reason, for a bad row.
    """
    columns = {"chain": CHAIN, "address": ADDRESS, "reference": REFERENCE, **more_columns}
    sheet = Sheet(file, columns, required=("chain", "address"))
    sheet.tell_columns(may_lack=columns)
    first: dict[Hashable, tuple[T, int]] = {}
    problems = {}
    for line, cells, problem, all_cells in sheet.rows():
        if is_label_of_a_total(cells["chain"]) or (not cells["address"] and any(map(is_label_of_a_total, all_cells))):
            continue
        try:
            if problem:
                raise ValueError(problem)
            row = parse({name: str(cell) for name, cell in cells.items()})
            earlier, earlier_line = first.setdefault(address_of(row), (row, line))
            if earlier != row:
                raise ValueError(f"line {earlier_line} has this address with other values")
        except ValueError as bad:
            problems[line] = str(bad)
    if problems:
        raise BadRows(file.path, problems, hint)
    if not first:
        raise InputError(f"{file.path} has no rows below its header.")
    return dict(first.values())
