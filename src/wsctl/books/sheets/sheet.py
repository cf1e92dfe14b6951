"""A sheet of any format: finding its header, and reading the rows below it."""

import io
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from datetime import tzinfo
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wsctl.books.sheets import text, workbook
from wsctl.books.sheets.columns import Column, Placement, name_and_unit, place
from wsctl.books.sheets.words import is_label_of_a_total, may_stand_for
from wsctl.errors import InputError, UsageError
from wsctl.files import MIB, open_input, read_bytes, too_large

MAX_SHEET = 256 * MIB
_TITLE_ROWS = 50
_is_mangled = re.compile(r"\d(?:[.,]\d+)?E\+\d+|#(?:N/A|[A-Z/0]+[!?])").fullmatch


class SheetFile(NamedTuple):
    """A file, what the user has said about it, and where to tell them how it was read."""

    path: Path
    note: Callable[[str], None]
    warn: Callable[[str], None]
    headings: Mapping[str, str] = {}
    constants: Mapping[str, str] = {}
    encoding: str | None = None
    timezone: tzinfo | None = None


class SheetRow(NamedTuple):
    line: int
    cells: dict[str, str]
    problem: str | None
    all_cells: list[str]

    @property
    def has_label_of_a_total(self) -> bool:
        return any(map(is_label_of_a_total, self.all_cells))


class _Table(NamedTuple):
    """One way to read the file: a CSV file by one delimiter, or one sheet of a workbook."""

    rows: Callable[[], Iterator[tuple[int, list[str]]]]
    delimiter: str | None = None
    title: str | None = None


class _Header(NamedTuple):
    table: _Table
    line: int
    headings: list[str]
    placement: Placement

    @property
    def likelihood(self) -> tuple[int, ...]:
        """Ranks the rows that may be the header. A title above it may match a column's name too, but the real header
        matches more. Ties go to the wider row, and then to the earlier one.
        """
        return sum(map(len, self.placement.places.values())), len(self.headings), -self.line


class Sheet:
    """With `bare_list`, a file of one column may have no header, and `bare_list` is then the column's name."""

    def __init__(
        self, file: SheetFile, columns: Mapping[str, Column], required: Collection[str], bare_list: str | None = None
    ) -> None:
        if unknown := [name for name in (*file.headings, *file.constants) if name not in columns]:
            raise UsageError(f"This sheet has no column {unknown[0]!r}.", f"Its columns are {', '.join(columns)}.")
        self.file, self.name, self._columns = file, str(file.path), columns
        self._required = [name for name in required if name not in file.constants]
        self._table, self._header_line, self.headings, placement = self._find_header(bare_list)
        self.places, self.delimiter = placement.places, self._table.delimiter
        self._check(placement)

    def heading_of(self, name: str) -> str | None:
        return self.headings[self.places[name][0]] if name in self.places else None

    def unit_of(self, name: str) -> str | None:
        """The token or the time zone in the column's heading."""
        return name_and_unit(self.heading_of(name) or "")[1]

    def unused(self) -> list[int]:
        used = {at for places in self.places.values() for at in places}
        return [at for at, heading in enumerate(self.headings) if heading and at not in used]

    def tell_columns(self, may_lack: Collection[str]) -> None:
        """Says which columns are used and which are ignored. That is a warning if one of `may_lack` was not found."""
        used = [self._source_of(name) for name in self._columns if name in self.places or name in self.file.constants]
        where = f"{self.name}, sheet {self._table.title}" if self._table.title else self.name
        ignored = self._listed(self.unused())
        lacking = [name for name in may_lack if name not in (*self.places, *self.file.headings, *self.file.constants)]
        self.file.note(f"{where}: using {', '.join(used)}." + f" Ignoring {ignored}." * bool(ignored and not lacking))
        if ignored and lacking:
            cure = f"If one of those is its {' or '.join(lacking)}, say so with --column NAME=HEADING."
            self.file.warn(f"{where}: ignoring {ignored}. {cure}")

    def rows(self) -> Iterator[SheetRow]:
        """The rows below the header, without the empty ones and any repeats of the header."""
        first = [(name, places[0]) for name, places in self.places.items()]
        later = [(name, at) for name, places in self.places.items() for at in places[1:]]
        ids = [name for name in self.places if self._columns[name].is_id]
        width, constants, replaced = len(self.headings), self.file.constants, dict[str, str]()
        for line, cells in self._table.rows():
            if line <= self._header_line or not any(cells) or cells == self.headings:
                continue
            problem = "it has more cells than the header" if any(cells[width:]) else None
            cells += [""] * (width - len(cells))
            named = {name: _unwrapped(cell) if (cell := cells[at])[:1] in "'=" else cell for name, at in first}
            for name, at in later:
                named[name] = named[name] or _unwrapped(cells[at])
            for name in ids:
                if is_damaged_id(named[name]):
                    problem = f"a spreadsheet has turned its {name} into {named[name]}: keep that column as text"
            if constants:
                problem = problem or self._differs_under_a_constant(named, replaced)
                named |= constants
            yield SheetRow(line, named, problem, cells)

    def _differs_under_a_constant(self, named: dict[str, str], replaced: dict[str, str]) -> str | None:
        """Why --constant may not override this row's own cell, or None if it may.

        It may override a column only if all its cells agree: orders in USD and in EUR are not all in USDT. `replaced`
        remembers the first value seen in each such column.
        """
        for name, constant in self.file.constants.items():
            if name == "asset" and not may_stand_for(constant, named.get(name, "")):
                return f"it is in {named[name]:.40}, and not {constant}. To ignore that, add `--column asset=`"
            if (cell := named.get(name)) and replaced.setdefault(name, cell).lower() != cell.lower():
                return (
                    f"its {name} is {cell:.40}, and an earlier one is {replaced[name]:.40}: {constant} cannot be both"
                )
        return None

    def _source_of(self, name: str) -> str:
        headings = " or ".join(self.headings[at] for at in self.places.get(name, ()))
        if name in self.file.constants:
            return f"{name} ({self.file.constants[name]} in every row{f', in place of {headings}' * bool(headings)})"
        return name if headings in (name, "") else f"{name} ({headings})"

    def _listed(self, places: list[int]) -> str:
        return ", ".join(f"{self.headings[at]:.40}" for at in places[:100])

    def _check(self, placement: Placement) -> None:
        has = f"Line {self._header_line} has {self._listed([at for at, cell in enumerate(self.headings) if cell])}."
        for name, heading in self.file.headings.items():
            if heading and name not in self.places:
                raise InputError(f"{self.name} has no heading {heading!r}.", has)
        for name, places in placement.rivals.items():
            if name not in self.file.constants:
                message = f"{self.name}: line {self._header_line} has the column {name} twice: {self._listed(places)}."
                raise InputError(message, f"Choose one with --column {name}=HEADING.")
        for name in self._required:
            if name not in self.places:
                hint = (
                    f"{has} Name one with --column {name}=HEADING, or give all rows one with --constant {name}=VALUE."
                )
                raise InputError(f"{self.name} has no column {name} in its first {_TITLE_ROWS} lines.", hint)

    def _find_header(self, bare_list: str | None) -> _Header:
        tables, is_workbook = _tables(self.file)
        heads = [(table, _head_of(table)) for table in tables]
        found = [
            max(
                (_Header(table, line, cells, place(cells, self._columns, self.file.headings)) for line, cells in head),
                key=lambda header: (self._is_complete(header), *header.likelihood),
            )
            for table, head in heads
            if head
        ]
        if not found:
            for table in tables:
                next(table.rows(), None)  # raises the fault that left no rows, if there is one
            raise InputError(f"{self.name} is empty.")
        complete = [header for header in found if self._is_complete(header)]
        if is_workbook and len(complete) > 1:
            titles = " and ".join(str(header.table.title) for header in complete)
            raise InputError(f"{self.name}: the sheets {titles} could each be meant.", "Hide or delete all but one.")
        best = max(complete or found, key=lambda header: header.likelihood)
        is_one_column = all(sum(map(bool, cells)) == 1 for _, head in heads for _, cells in head)
        if bare_list and is_one_column and not (best.placement.places or self.file.headings):
            at = [*map(bool, best.headings)].index(True)
            return _Header(best.table, 0, [""] * len(best.headings), Placement({bare_list: [at]}, {}))
        return best

    def _is_complete(self, header: _Header) -> bool:
        return bool(header.placement.places) and all(name in header.placement.places for name in self._required)


def is_damaged_id(cell: str) -> bool:
    if type(cell) is workbook.Number:
        return cell.may_be_cut or "." in cell
    return ("+" in cell or "#" in cell) and bool(_is_mangled(cell.upper()))


def _tables(file: SheetFile) -> tuple[list[_Table], bool]:
    """Also says whether the file is a workbook."""
    path, name = file.path, str(file.path)
    # A pipe can be read only once, so it is kept in memory.
    piped = None if name != "-" and path.is_file() else read_bytes(path, MAX_SHEET)

    def opened() -> BinaryIO:
        return path.open("rb") if piped is None else io.BytesIO(piped)

    with open_input(path) if piped is None else opened() as source:
        if workbook.is_workbook(source.read(4)):
            sheets = workbook.visible_sheets(source, name)
            return [_Table(partial(workbook.rows, sheet), title=sheet.name) for sheet in sheets], True
        if source.seek(0, io.SEEK_END) > MAX_SHEET:
            raise too_large(path, MAX_SHEET)

    def rows(delimiter: str) -> Iterator[tuple[int, list[str]]]:
        return text.rows(opened(), name, delimiter, file.encoding)

    return [_Table(partial(rows, delimiter), delimiter) for delimiter in text.DELIMITERS], False


def _head_of(table: _Table) -> list[tuple[int, list[str]]]:
    """The first rows that are not empty, any of which may be the header.

    A parse error only ends the list, since this may be the wrong delimiter. If the table is chosen, reading it raises
    the error again.
    """
    head = []
    with suppress(InputError):
        for line, cells in islice(table.rows(), _TITLE_ROWS):
            if any(cells):
                head.append((line, cells))
    return head


def _unwrapped(cell: str) -> str:
    """`="…"` and a leading apostrophe are how a spreadsheet is told that a cell is text."""
    if cell[:1] == "'":
        return cell[1:]
    return cell[2:-1] if cell[:2] == '="' and cell[-1] == '"' else cell
