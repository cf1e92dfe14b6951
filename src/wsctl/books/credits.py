"""Reading the operator's list of the deposits that they have credited."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wsctl.addresses import bare_hash, hash_in
from wsctl.books.sheets.cells import Cells
from wsctl.books.sheets.columns import Column, normalised
from wsctl.books.sheets.sheet import Sheet, SheetFile, is_damaged_id
from wsctl.books.sheets.words import is_label_of_a_total
from wsctl.books.sheets.workbook import Number
from wsctl.errors import InputError
from wsctl.progress import Progress, tracked

# Headings in order of preference. The vaguest come last, since they may be the operator's own row numbers.
_IDS = """transfer_id activity_id credit_key recharge_id event_id
    tx_hash transaction_hash txn_hash trx_hash blockchain_hash hash operation_hash block_transaction_id
    交易哈希 交易hash 哈希 哈希值 区块链交易ID tx_id txn_id transaction_id 交易ID deposit_id id"""
_AMOUNTS = """actual_amount amount usdt_amount token_amount token_value amount_token_id quantity credited
    credited_amount amount_credited received_amount amount_received received_quantity operation_amount value credit
    到账金额 入账金额 到账数量 充值金额 充值数量 金额 数量"""
_ASSETS = "token_symbol asset symbol currency_ticker coin crypto cryptocurrency 币种 代币 币别 资产 currency token"
_COLUMNS = {
    "id": Column(*_IDS.split(), any_filled=True),
    "amount": Column(*_AMOUNTS.split()),
    "amount_raw": Column("amount_raw", "raw_amount"),
    "asset": Column(*_ASSETS.split()),
    "provider": Column("provider", "profile"),
}

RowId = int | str
"""An id in lower case. A hash is kept as a number, which takes half the memory."""
_is_hash = re.compile(r"[0-9a-f]{64}").fullmatch
_DAMAGE = {
    "it is blank": r"",
    "it is shortened": r".*(?:\.\.|…|\*\*).*|0x[0-9a-f]{0,63}|(?=.*[a-f])[0-9a-f]{40,63}",
    "a spreadsheet has made a number or an error of it": r"\d(?:[.,]\d+)?e[+-]\d+|\d{15,}0|#.*",
}
_find_damage = re.compile("|".join(f"({pattern})" for pattern in _DAMAGE.values()), re.I).fullmatch


def parse_id(text: str) -> RowId:
    return int(bare, 16) if _is_hash(bare := bare_hash(text)) else text.lower()


def _cleaned(text: str) -> str:
    """Takes the hash out of an explorer's link, and the .0 off a number that a spreadsheet wrote as 9001.0."""
    if type(text) is Number and is_damaged_id(text):
        return f"{float(text):e}"  # so that it matches no deposit, and is reported as damaged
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
    provider: str
    """The provider or the profile that the row names, if any."""
    assets: tuple[str, ...]
    """What the row says it is in: by its own column, and by the amount's cell or heading."""


_Kind = tuple[str, tuple[str, ...]]


class Credits:
    """The file's rows by id. So that a million fit in 180 MB, each is kept as the text "LINE AMOUNT KIND". KIND numbers
    its provider and assets, which most rows share."""

    def __init__(self, file: SheetFile, progress: Progress) -> None:
        self._first: dict[RowId, str] = {}
        self._repeats: dict[RowId, list[str]] = {}
        self._kinds: list[_Kind] = []
        self._kind_numbers: dict[_Kind, int] = {}
        self.has_only_hashes = True
        sheet = _sheet_of(file)
        column = next((name for name in ("amount", "amount_raw") if name in (*sheet.places, *file.constants)), None)
        self.amount_column = column and (sheet.heading_of(column) or column)
        self.has_raw_amounts = column == "amount_raw"
        cells = Cells(sheet)
        for row in tracked(sheet.rows(), progress, f"Reading {file.path.name}"):
            if row.problem:
                raise InputError(f"{sheet.name}: line {row.line}: {row.problem}.")
            if is_label_of_a_total(text) if (text := row.cells["id"]) else row.has_label_of_a_total:
                continue
            amount = cells.amount(row, column) if column and row.cells[column] else ""
            assets = filter(None, (row.cells.get("asset"), column and cells.unit(row, column)))
            self._add(parse_id(_cleaned(text)), row.line, amount, (row.cells.get("provider", ""), (*assets,)))

    def __contains__(self, name: RowId) -> bool:
        return name in self._first

    def take(self, name: RowId) -> list[Credit]:
        """Removes and returns the rows with this id."""
        return [*map(self._credit, (self._first.pop(name), *self._repeats.pop(name, ())))]

    def put_back(self, name: RowId, credits: list[Credit]) -> None:
        for line, amount, provider, assets in credits:
            self._add(name, line, amount, (provider, assets))

    def remaining(self) -> Iterator[tuple[RowId, Credit]]:
        """Yields each row that has not been taken, with its id."""
        for name, first in self._first.items():
            yield from ((name, self._credit(row)) for row in (first, *self._repeats.get(name, ())))

    def _add(self, name: RowId, line: int, amount: str, kind: _Kind) -> None:
        if (number := self._kind_numbers.setdefault(kind, len(self._kinds))) == len(self._kinds):
            self._kinds.append(kind)
        row = f"{line} {amount} {number}"
        if isinstance(name, str):
            self.has_only_hashes = False
        if self._first.setdefault(name, row) is not row:
            self._repeats.setdefault(name, []).append(row)

    def _credit(self, kept: str) -> Credit:
        line, amount, kind = kept.split(" ")
        return Credit(int(line), amount, *self._kinds[int(kind)])


def _sheet_of(file: SheetFile) -> Sheet:
    sheet = Sheet(file, _COLUMNS, required=("id",), bare_list="id")
    for name, other in (("amount_raw", "amount"), ("amount", "amount_raw")):
        if name in sheet.places and (name in file.headings or name == "amount"):
            sheet.places.pop(other, None)
    first = next(sheet.rows(), None)
    if first and "id" not in file.headings and first.cells["id"].isdigit():  # it may be only the number of the row
        hashes = [
            at
            for at in sheet.unused()
            if hash_in(first.all_cells[at]) and not re.search("blockhash|区块哈希", normalised(sheet.headings[at]))
        ]
        if len(hashes) == 1 and normalised(sheet.heading_of("id") or "") == "id":
            sheet.places["id"] = hashes
    sheet.tell_columns(may_lack=("amount",) if "amount_raw" not in sheet.places else ())
    return sheet
