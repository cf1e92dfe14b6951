"""Reading the operator's list of the deposits that they have credited."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wsctl.addresses import bare_hash, hash_in
from wsctl.books.cells import Cells
from wsctl.errors import InputError
from wsctl.progress import Progress, tracked
from wsctl.sheets import SheetRow, heading, is_label_of_a_total, read_sheet

# Headings in order of preference. The vaguest come last, since they may be the operator's own row numbers.
_IDS = (
    *("transfer_id", "activity_id", "credit_key", "recharge_id", "event_id"),
    *("tx_hash", "transaction_hash", "txn_hash", "trx_hash", "blockchain_hash", "hash", "operation_hash", "交易哈希"),
    *("tx_id", "txn_id", "transaction_id", "deposit_id", "id"),
)
_AMOUNTS = (
    *("amount", "amount_usdt", "usdt_amount", "token_amount", "token_value", "amount_token_id", "quantity"),
    *("credited", "credited_amount", "amount_credited", "received_amount", "amount_received", "received_quantity"),
    *("operation_amount", "value", "credit", "金额", "数量"),
)
_RAW_AMOUNTS = ("amount_raw", "raw_amount")

RowId = int | str
"""An id in lower case. A hash is kept as a number, which takes half the memory."""
_is_hash = re.compile(r"[0-9a-f]{64}").fullmatch
_DAMAGE = {
    "it is blank": r"",
    "it is shortened": r".*(?:\.\.|…|\*\*).*|0x[0-9a-f]{0,63}|(?=.*[a-f])[0-9a-f]{40,63}",
    "a spreadsheet has made a number or an error of it": r"\d(?:[.,]\d+)?e\+\d+|\d{15,}0|#.*",
}
_find_damage = re.compile("|".join(f"({pattern})" for pattern in _DAMAGE.values()), re.I).fullmatch


def parse_id(text: str) -> RowId:
    return int(bare, 16) if _is_hash(bare := bare_hash(text)) else text.lower()


def _cleaned(text: str) -> str:
    """Takes the hash out of an explorer's link, and the .0 off a number that a spreadsheet wrote as 9001.0."""
    if "." not in text:
        return text
    whole_number = re.fullmatch(r"(\d+)\.0+", text)
    return whole_number[1] if whole_number else hash_in(text) or text


def format_id(name: RowId) -> str:
    return f"0x{name:064x}" if isinstance(name, int) else name


def damage_to(name: RowId) -> str | None:
    """Why an unknown id looks damaged, if it does."""
    found = isinstance(name, str) and _find_damage(name)
    return list(_DAMAGE)[found.lastindex - 1] if found and found.lastindex else None


class Credit(NamedTuple):
    line: int
    amount: str
    """Empty if the row has none."""


class Credits:
    """The file's rows by id. Each is kept as the text "LINE AMOUNT", so that a million fit in about 170 MB."""

    def __init__(self, path: Path, id_column: str | None, amount_column: str | None, progress: Progress) -> None:
        self._path, self._id_column, self._amount_column = path, id_column, amount_column
        self._first: dict[RowId, str] = {}
        self._repeats: dict[RowId, list[str]] = {}
        self.amount_column: str | None = None
        self.has_only_hashes = True
        cells, ids = Cells(path, self._rows), None
        for row in tracked(self._rows(), progress, f"Reading {path.name}"):
            if ids is None:
                ids, self.amount_column = self._columns_of(row)
            if row.problem:
                raise InputError(f"{path}: line {row.line}: {row.problem}.")
            text = next(filter(None, map(row.cells.get, ids)), "")
            if is_label_of_a_total(text) if text else row.has_label_of_a_total:
                continue
            column = self.amount_column
            amount = cells.amount(row, column) if column and row.cells[column] else ""
            self._add(parse_id(_cleaned(text)), f"{row.line} {amount}")

    @property
    def has_raw_amounts(self) -> bool:
        return self.amount_column in _RAW_AMOUNTS

    def __contains__(self, name: RowId) -> bool:
        return name in self._first

    def take(self, name: RowId) -> list[Credit]:
        """Removes and returns the rows with this id."""
        rows = (row.split(" ") for row in (self._first.pop(name), *self._repeats.pop(name, ())))
        return [Credit(int(line), amount) for line, amount in rows]

    def put_back(self, name: RowId, credits: list[Credit]) -> None:
        for line, amount in credits:
            self._add(name, f"{line} {amount}")

    def remaining(self) -> Iterator[tuple[RowId, int]]:
        """Yields the id and the line of each row that has not been taken."""
        for name, first in self._first.items():
            yield from ((name, int(row.partition(" ")[0])) for row in (first, *self._repeats.get(name, ())))

    def _add(self, name: RowId, row: str) -> None:
        if isinstance(name, str):
            self.has_only_hashes = False
        if self._first.setdefault(name, row) is not row:
            self._repeats.setdefault(name, []).append(row)

    def _rows(self) -> Iterator[SheetRow]:
        given = [column for column in (self._id_column, self._amount_column) if column]
        usual = (*(() if self._id_column else _IDS), *(() if self._amount_column else (*_AMOUNTS, *_RAW_AMOUNTS)))
        columns = {heading(name): name for name in (*usual, *given)}
        return read_sheet(self._path, columns, given, bare_list=None if given else "id")

    def _columns_of(self, row: SheetRow) -> tuple[list[str], str | None]:
        if not (ids := [self._id_column] if self._id_column else [name for name in _IDS if name in row.cells]):
            message = f"{self._path} has no column such as transfer_id, event_id, tx_hash or id."
            raise InputError(message, "Name the one to use with --id-column.")
        usual = (name for name in (*_AMOUNTS, *_RAW_AMOUNTS) if name in row.cells)
        return ids, self._amount_column or next(usual, None)
