"""A sheet with one row for each address, for the address book or for subscriptions."""

from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import TypeVar

from wsctl.errors import InputError
from wsctl.sheets.columns import Column
from wsctl.sheets.sheet import Sheet, SheetFile
from wsctl.sheets.words import ADDRESS, CHAIN, REFERENCE
from wsctl.words import counted

T = TypeVar("T", bound=Hashable)


def distinct_rows(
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
    for line, cells, problem, _ in sheet.rows():
        try:
            if problem:
                raise ValueError(problem)
            row = parse({name: str(cell) for name, cell in cells.items()})
            earlier, earlier_line = first.setdefault(address_of(row), (row, line))
            if earlier != row:
                raise ValueError(f"line {earlier_line} has this address with other values")
        except ValueError as bad:
            problems[line] = str(bad)
    refuse_rows(file.path, problems, hint)
    if not first:
        raise InputError(f"{file.path} has no rows below its header.")
    return dict(first.values())


def refuse_rows(path: Path, problems: dict[int, str], hint: str) -> None:
    if problems:
        error = InputError(f"{path} has {counted(len(problems), 'bad row')}.", hint, code="bad_rows")
        error.items = [f"line {line}: {problem}" for line, problem in problems.items()]
        raise error
