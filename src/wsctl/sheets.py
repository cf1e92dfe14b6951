"""Reading a CSV file as spreadsheets really save it."""

import csv
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from wsctl.errors import InputError
from wsctl.files import MIB, read_lines
from wsctl.words import counted

T = TypeVar("T", bound=Hashable)
MAX_SHEET = 256 * MIB
_TITLE_ROWS = 50
_PADDING = " \t\r\n\xa0\u2009\u200b\u202f\u3000\ufeff"
is_label_of_a_total = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|合计|总计):?").fullmatch


class _Header(NamedTuple):
    delimiter: str
    line: int
    names: list[str | None]


class SheetRow(NamedTuple):
    line: int
    cells: dict[str, str]
    problem: str | None
    all_cells: list[str]
    delimiter: str

    @property
    def has_label_of_a_total(self) -> bool:
        return any(map(is_label_of_a_total, self.all_cells))


def heading(text: str) -> str:
    """Normalises a heading for `read_sheet`."""
    return re.sub(r"[\W_]", "", text.lower())


def read_sheet(
    path: Path, columns: Mapping[str, str], required: Collection[str] = (), bare_list: str | None = None
) -> Iterator[SheetRow]:
    """The rows below the header, in constant memory. `columns` maps each accepted `heading` to the name of its cell.
    The header is the first row that has all of `required`, and at least one column.

    With `bare_list`, a file of one column may have no header, and `bare_list` is then the column's name.
    """
    lines = read_lines(path, MAX_SHEET)
    head = [*islice(lines, 4 * _TITLE_ROWS)]
    delimiter, header_line, header = _find_header(head, columns, required, bare_list, path)
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path}: line {header_line} has the column {repeated[0]} twice.")
    places, header_cells = [(place, name) for place, name in enumerate(header) if name], None
    # An unclosed quote swallows this end marker. The csv module's strict mode would refuse stray spaces too.
    end = "\0"
    for line, cells in _rows(chain(head, lines, [end]), delimiter, path):
        if cells == [end]:
            return
        if cells and cells[-1].endswith(end):
            raise InputError(f"{path}: a quote is opened and never closed, in the cell {cells[-1][:30]!r}.")
        if line == header_line:
            header_cells = cells
        elif line > header_line and any(cells) and cells != header_cells:
            problem = "it has more cells than the header" if any(cells[len(header) :]) else None
            cells += [""] * (len(header) - len(cells))
            named = {name: _unwrapped(text) if (text := cells[at])[:1] in "'=" else text for at, name in places}
            yield SheetRow(line, named, problem, cells, delimiter)


def _unwrapped(cell: str) -> str:
    """`="…"` and a leading apostrophe are how a spreadsheet is told that a cell is text."""
    if cell[:1] == "'":
        return cell[1:]
    return cell[2:-1] if cell[:2] == '="' and cell[-1] == '"' else cell


def distinct_rows(
    path: Path,
    columns: Mapping[str, str],
    required: Collection[str],
    parse: Callable[[dict[str, str]], T],
    address_of: Callable[[T], Hashable],
    hint: str,
) -> dict[T, int]:
    """Maps each distinct row of a sheet of addresses to its line. One error lists all the bad rows.

    `parse` raises ValueError, with the reason, for a bad row.
    """
    first: dict[Hashable, tuple[T, int]] = {}
    problems = {}
    for line, cells, problem, *_ in read_sheet(path, columns, required):
        try:
            if problem:
                raise ValueError(problem)
            row = parse(cells)
            earlier, earlier_line = first.setdefault(address_of(row), (row, line))
            if earlier != row:
                raise ValueError(f"line {earlier_line} has this address with other values")
        except ValueError as bad:
            problems[line] = str(bad)
    refuse_rows(path, problems, hint)
    if not first:
        raise InputError(f"{path} has no rows below its header.")
    return dict(first.values())


def refuse_rows(path: Path, problems: dict[int, str], hint: str) -> None:
    if problems:
        error = InputError(f"{path} has {counted(len(problems), 'bad row')}.", hint, code="bad_rows")
        error.items = [f"line {line}: {problem}" for line, problem in problems.items()]
        raise error


def _find_header(
    head: list[str], columns: Mapping[str, str], required: Collection[str], bare_list: str | None, path: Path
) -> _Header:
    candidates: list[_Header] = []
    for delimiter in ",;\t|":
        for line, cells in islice(_rows(head, delimiter, path), _TITLE_ROWS):
            names = [columns.get(heading(cell)) if len(cell) < 100 else None for cell in cells]
            if any(names) and all(name in names for name in required):
                candidates.append(_Header(delimiter, line, names))
    if candidates:  # A title may look like a heading, but the header has more of them.
        return max(candidates, key=lambda row: (sum(map(bool, row.names)), len(row.names), -row.line))
    if bare_list and not re.search(r"[,;\t|]", "".join(head)):
        return _Header(",", 0, [bare_list])
    wanted = " and ".join(required) or "one of " + ", ".join(dict.fromkeys(columns.values()))
    raise InputError(f"{path} has no header row with {wanted} in its first {_TITLE_ROWS} lines.")


def _rows(lines: Iterable[str], delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip(_PADDING) for cell in cells]
    except csv.Error as problem:
        raise InputError(f"{path}: line {reader.line_num} is not CSV: {problem}.") from None
