"""The rows of a CSV file."""

import codecs
import csv
import io
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from wsctl.errors import InputError

DELIMITERS = ",;\t|"
PADDING = " \t\r\n\xa0\u2009\u200b\u202f\u3000\ufeff"
_MARKED = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_END = "\0"
"""An extra last line. If it turns up inside a cell, a quote was never closed. The csv module's strict mode would find
that too, but it also refuses a harmless space after a closing quote.
"""


def rows(file: BinaryIO, name: str, delimiter: str, encoding: str | None) -> Iterator[tuple[int, list[str]]]:
    """Each row with its line, in constant memory. The file is closed afterwards."""
    reader = csv.reader(chain(_lines(file, name, encoding), [_END]), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if cells and cells[-1].endswith(_END):
                if cells == [_END]:
                    return
                raise InputError(f"{name}: a quote is opened and never closed, in the cell {cells[-1][:30]!r}.")
            yield reader.line_num, [cell.strip(PADDING) for cell in cells]
    except csv.Error as problem:
        raise InputError(f"{name}: line {reader.line_num} is not CSV: {problem}.") from None


def _lines(file: BinaryIO, name: str, encoding: str | None) -> Iterator[str]:
    start = file.read(3)
    file.seek(0)
    encoding = next((marked for mark, marked in _MARKED.items() if start.startswith(mark)), encoding or "utf-8")
    try:
        with io.TextIOWrapper(file, encoding, newline="") as text:
            for line in text:
                if "\0" in line:
                    raise UnicodeError
                yield line
    except UnicodeError:
        hint = "Name its encoding, such as --encoding gbk, or save it again as UTF-8."
        raise InputError(f"{name} is not {encoding.upper()} text.", hint, code="not_utf8") from None
