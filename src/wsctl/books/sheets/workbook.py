"""The rows of an Excel or OpenDocument workbook, as text."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, BinaryIO

from wsctl.books.sheets.text import PADDING
from wsctl.errors import InputError
from wsctl.files import MIB, too_large

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_WORKBOOK = 64 * MIB
"""Both packed and unpacked. Unlike a CSV file, a workbook is read into memory whole."""
_MOST_CELLS = 5_000_000
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_CELL_COLUMN, _ROW_NUMBER = re.compile(rb'c r="([A-Z]{1,3})\d'), re.compile(rb'row r="(\d{1,9})"')
_SAVE_AS_CSV = "Save it as CSV."


class Number(str):
    """A cell that the workbook stores as a float. Its point is always a decimal point."""

    @property
    def may_be_cut(self) -> bool:
        """A spreadsheet keeps 15 digits of a number, so one that fills them may have had more."""
        return len(self.replace(".", "").lstrip("-0")) >= 15


class Midnight(str):
    """A date cell with no time. A workbook stores a day, and the first moment of that day, alike."""


def is_workbook(start: bytes) -> bool:
    return start.startswith((_ZIP, _OLD_EXCEL))


def visible_sheets(file: BinaryIO, name: str) -> "list[CalamineSheet]":
    from python_calamine import CalamineError, SheetTypeEnum, SheetVisibleEnum, load_workbook

    if file.seek(0, 2) > MAX_WORKBOOK:
        raise too_large(name, MAX_WORKBOOK, _SAVE_AS_CSV)
    try:
        if zipfile.is_zipfile(file):
            _check_unpacked_size(zipfile.ZipFile(file), name)
        file.seek(0)
        with load_workbook(file) as book:
            return [
                book.get_sheet_by_name(sheet.name, load_merged_cells=False)
                for sheet in book.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            ]
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as problem:
        raise InputError(f"{name} cannot be read as a workbook: {problem}.", _SAVE_AS_CSV) from None


def rows(sheet: "CalamineSheet") -> Iterator[tuple[int, list[str]]]:
    """Each row with the number that the spreadsheet shows for it."""
    if sheet.height:
        stored: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
        for line, cells in enumerate(stored, 1):
            yield line, [*map(_as_text, cells)]


def _check_unpacked_size(archive: zipfile.ZipFile, name: str) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK:
        raise too_large(f"{name}, once unpacked,", MAX_WORKBOOK, _SAVE_AS_CSV)
    if damaged := archive.testzip():  # a member that is larger than it says fails its checksum
        raise zipfile.BadZipFile(f"its part {damaged} is damaged")
    for part in (part for part in archive.namelist() if part.startswith("xl/worksheets/")):
        # The range that a sheet states may be missing or wrong, so its cells are looked at.
        xml = archive.read(part)
        column = max({*_CELL_COLUMN.findall(xml)}, key=lambda letters: (len(letters), letters), default=b"A")
        row = max(map(int, _ROW_NUMBER.findall(xml)), default=1)
        width = sum((letter - 64) * 26**place for place, letter in enumerate(column[::-1]))
        if width * row > _MOST_CELLS:  # even the empty ones take memory
            problem = f"{name} has a sheet that reaches to the cell {column.decode()}{row}"
            raise InputError(f"{problem}, beyond {_MOST_CELLS:,} cells.", _SAVE_AS_CSV, code="too_large")


def _as_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell.strip(PADDING)
    if isinstance(cell, float | int) and not isinstance(cell, bool):
        return Number(f"{Decimal(repr(cell)).normalize():f}")
    if isinstance(cell, date):
        return cell.isoformat() if isinstance(cell, datetime) else Midnight(cell.isoformat())
    return str(getattr(cell, "value", cell))  # an error's value is its text, such as #N/A
