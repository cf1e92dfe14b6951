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

# Each in order of preference. A "transaction id" or a bare `id` may well be the operator's own row number.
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

Name = int | str
"""An id in lower case. A hash is kept as a number, which takes half the memory."""
_is_hash = re.compile(r"[0-9a-f]{64}").fullmatch
_DAMAGE = {
    "it is blank": r"",
    "it is shortened": r".*(\.\.|…|\*\*).*|0x[0-9a-f]{0,63}|(?=.*[a-f])[0-9a-f]{40,63}",
    "a spreadsheet has made a number or an error of it": r"\d([.,]\d+)?e\+\d+|\d{15,}0|#.*",
}
_find_damage = re.compile("|".join(f"(?P<d{n}>{form})" for n, form in enumerate(_DAMAGE.values())), re.I).fullmatch


def name_of(text: str) -> Name:
    return int(bare, 16) if _is_hash(bare := bare_hash(text)) else text.lower()


def _unadorned(text: str) -> str:
    """The hash in an explorer's link, and the whole number that a spreadsheet wrote as 9001.0."""
    if "." not in text:
        return text
    whole_number = re.fullmatch(r"(\d+)\.0+", text)
    return whole_number[1] if whole_number else hash_in(text) or text


def spelled(name: Name) -> str:
    return f"0x{name:064x}" if isinstance(name, int) else name


def damage_to(name: Name) -> str | None:
    """Why an id that names nothing cannot be taken at its word."""
    found = isinstance(name, str) and _find_damage(name)
    return [*_DAMAGE][int((found.lastgroup or "")[1:])] if found else None


class Credit(NamedTuple):
    line: int
    amount: str
    """Empty if the row has none."""


class Credits:
    """The rows of the file, by what they name. A million fit in about 170 MB."""

    def __init__(self, path: Path, id_column: str | None, amount_column: str | None, progress: Progress) -> None:
        self._path, self._id_column, self._amount_column = path, id_column, amount_column
        self._first: dict[Name, str] = {}
        self._further: dict[Name, list[str]] = {}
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
            self._add(
                name_of(_unadorned(text)),
                f"{row.line} {cells.amount(row, column) if column and row.cells[column] else ''}",
            )

    @property
    def has_raw_amounts(self) -> bool:
        return self.amount_column in _RAW_AMOUNTS

    def __contains__(self, name: Name) -> bool:
        return name in self._first

    def take(self, name: Name) -> list[Credit]:
        """They are gone from here, unless they are put back."""
        rows = (row.split(" ") for row in (self._first.pop(name), *self._further.pop(name, ())))
        return [Credit(int(line), amount) for line, amount in rows]

    def put_back(self, name: Name, credits: list[Credit]) -> None:
        for line, amount in credits:
            self._add(name, f"{line} {amount}")

    def left(self) -> Iterator[tuple[Name, int]]:
        """Each with its line."""
        for name, first in self._first.items():
            yield from ((name, int(row.partition(" ")[0])) for row in (first, *self._further.get(name, ())))

    def _add(self, name: Name, row: str) -> None:
        if isinstance(name, str):
            self.has_only_hashes = False
        if self._first.setdefault(name, row) is not row:
            self._further.setdefault(name, []).append(row)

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
