"""Matching the operator's export of orders with the deposits of some profiles.

Both are sorted in a scratch database by where the money goes, so that only one address at a time is in memory.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from decimal import Decimal
from heapq import merge
from itertools import groupby
from math import inf
from operator import itemgetter

from wsctl.addresses import plain
from wsctl.batches import batched
from wsctl.books.matching import FARTHEST_ZONE, Deposit, Order, OrderOutcome, match, missed_by_hours
from wsctl.books.sheets.cells import DAY, Cells
from wsctl.books.sheets.columns import Column
from wsctl.books.sheets.sheet import Sheet, SheetFile, SheetRow
from wsctl.books.sheets.words import ADDRESS, CHAIN, REFERENCE, chain_named, is_label_of_a_total
from wsctl.books.sheets.workbook import Midnight
from wsctl.errors import InputError
from wsctl.inbox.batch import assets_of
from wsctl.inbox.model import Inbox
from wsctl.inbox.overlap import SharedLogs
from wsctl.inbox.repository import transfers
from wsctl.progress import Progress, tracked
from wsctl.store.database import Database, Row
from wsctl.store.sqlite import Sqlite
from wsctl.words import counted

_COLUMNS = {
    "order_id": Column(
        "order_id order order_no order_number invoice_id invoice_no invoice_number",
        "订单号 订单编号 订单ID 商户订单号",
        is_id=True,
    ),
    "amount": Column("amount amount_due expected expected_amount actual_amount", "金额 订单金额 应付金额 应收金额"),
    "asset": Column("asset currency token coin symbol", "币种 代币 币别 资产"),
    "address": ADDRESS,
    "reference": REFERENCE,
    "chain": CHAIN,
    "created_at": Column(
        "created_at created created_on created_time create_time creation_date order_date",
        "date_created created_date creation_time invoice_created_date 创建时间 创建日期 下单时间 订单时间",
    ),
    "expires_at": Column(
        """expires_at expires expire_at expired_at expires_on expire_time expiry expiry_date expiration due_date
        valid_until""",
        "expiration_time expiration_date invoice_expiration_date 过期时间 到期时间 失效时间 截止时间",
    ),
}
_is_address = re.compile(r"0[xX][0-9a-fA-F]{40}|(?!0[xX]|.*\.\.)[A-Za-z0-9][A-Za-z0-9:_.-]{3,127}").fullmatch
# Orders and deposits are grouped by "payee": an address or a customer's reference, together with an asset.
_ORDER = ("payee", "id", "amount", "chain", "reference", "created_at", "expires_at", "line")
_DEPOSIT = ("payee", "other_payee", "id", "amount", "at", "chain", "network", "reference", "is_creditable")


class OrderMatch:
    def __init__(self, file: SheetFile, progress: Progress) -> None:
        """Reads the whole file first, so that a bad cell is an error before any row is printed."""
        self._sheet = Sheet(file, _COLUMNS, required=("order_id", "amount", "asset"))
        self._sheet.tell_columns(may_lack=_COLUMNS)
        self._cells, self._progress, self._scratch = Cells(self._sheet), progress, Sqlite(None, spill=True)
        self._missed_by_hours: tuple[Order, Deposit] | None = None
        self._midnights: list[int] = []
        """The lines whose expires_at is a workbook's date. It is read as the end of that day."""
        self._assets, self._chains = set[str](), set[str]()
        self._names_in_use = set[str | None]()
        """The names of the assets and chains that the profiles know."""
        self._unknown_amounts = self._free_orders = 0
        self._any_expiry = self._any_address = self._any_reference = False
        self._scratch.query(f"CREATE TABLE orders ({', '.join(_ORDER)})")
        self._scratch.query(f"CREATE TABLE deposits ({', '.join(_DEPOSIT)})")
        self._fill("orders", _ORDER, tracked(self._orders(), progress, f"Reading {file.path.name}"))
        self._merge_repeats()
        sql = "SELECT count(*), min(created_at), max(expires_at) FROM orders"
        self._count, self._start, self._end = self._scratch.query(sql)[0]
        if not self._count:
            raise InputError(f"{file.path} has no rows below its header.")

    def warnings(self) -> Iterator[str]:
        """Warns of what may have made orders look unpaid or on time. Call it after `outcomes`."""
        if unknown := sorted((self._assets | self._chains) - self._names_in_use)[:5]:
            yield f"No asset or deposit has {' or '.join(map(repr, unknown))}, so those orders cannot be paid."
        if self._unknown_amounts:
            deposits = counted(self._unknown_amounts, "deposit")
            yield f"No order can be paid by {deposits} whose asset has no decimals: see `wsctl assets set --help`."
        if self._free_orders:
            yield f"Left out {counted(self._free_orders, 'order')} with nothing to pay."
        if self._missed_by_hours:
            order, deposit = self._missed_by_hours
            yield (
                f"The deposit {deposit.id} has the amount of the order {order.id}, and lies hours away "
                "from it. The sheet's times were read as UTC: if they are local, give --timezone."
            )
        if not self._any_expiry:
            yield "The column expires_at is missing or empty, so no order is late."

    def outcomes(self, inboxes: Sequence[Inbox], tolerance: Decimal) -> Iterator[OrderOutcome]:
        with closing(self._scratch) as scratch:
            logs = SharedLogs([inbox.db for inbox in inboxes])
            for inbox in inboxes:
                for known in assets_of(inbox).listed():
                    names = known.network, known.asset, known.chain, known.symbol
                    self._names_in_use.update(
                        spelled(name) for name in filter(None, names) for spelled in (str.lower, chain_named)
                    )
                self._fill("deposits", _DEPOSIT, self._deposits(inbox.db, logs))
            if self._any_address and self._any_reference:  # Use a deposit's reference if no order has its address.
                sql = "UPDATE deposits SET payee = other_payee WHERE other_payee IS NOT NULL AND payee NOT IN"
                scratch.query(f"{sql} (SELECT payee FROM orders)")
            if self._midnights:
                self._refuse_doubtful_midnights()
            orders = scratch.stream(f"SELECT {', '.join(_ORDER[:-1])} FROM orders ORDER BY payee, id")
            deposits = scratch.stream(f"SELECT payee, {', '.join(_DEPOSIT[2:])} FROM deposits ORDER BY payee, at, id")
            both = merge(tracked(orders, self._progress, "Matching", self._count), deposits, key=itemgetter(0))
            for _, rows in groupby(both, itemgetter(0)):
                its_orders, its_deposits = _decoded(rows)
                yield from match(its_orders, its_deposits, tolerance, (self._start, self._end))
                if self._cells.assumed_utc and its_deposits and not self._missed_by_hours:
                    self._missed_by_hours = missed_by_hours(its_orders, its_deposits, tolerance)

    def _refuse_doubtful_midnights(self) -> None:
        """A workbook stores a day and its first moment alike. That matters only for a deposit on that day."""
        sql = f"""SELECT line, deposits.id FROM orders JOIN deposits USING (payee) WHERE line IN ?
            AND at BETWEEN expires_at - {DAY} AND expires_at AND created_at <= expires_at - {DAY} LIMIT 1"""
        for line, deposit in self._scratch.query(sql, self._midnights):
            problem = f"the expires_at may be that day's start or its end, and the deposit {deposit} lies between"
            hint = "A workbook does not say which. Save it as CSV, or give the time, such as 23:59."
            raise InputError(f"{self._sheet.name}: line {line}: {problem}.", hint, code="bad_cell")

    def _merge_repeats(self) -> None:
        """Shops export a row for each item or payment of an order. Rows that agree are one order."""
        repeated = "SELECT id FROM orders GROUP BY id HAVING count(*) > 1"
        if not (count := self._scratch.query(f"SELECT count(*) FROM ({repeated})")[0][0]):
            return
        firsts = f"SELECT min(line) FROM orders GROUP BY {', '.join(_ORDER[:-1])}"
        self._scratch.query(f"DELETE FROM orders WHERE line NOT IN ({firsts})")
        sql = "SELECT id, min(line), max(line) FROM orders GROUP BY id HAVING count(*) > 1 LIMIT 1"
        for order_id, first, last in self._scratch.query(sql):
            message = f"lines {first} and {last} both have the order {order_id!r:.80}, with different values."
            raise InputError(f"{self._sheet.name}: {message}")
        self._sheet.file.warn(
            f"{counted(count, 'order')} had several rows that agree. Their amounts were not added up."
        )

    def _fill(self, table: str, columns: Sequence[str], rows: Iterator[Row]) -> None:
        with self._scratch.transaction():
            for chunk in batched(rows, 5000):
                self._scratch.insert(table, columns, chunk)

    def _orders(self) -> Iterator[Row]:
        cells, previous_id = self._cells, None
        for row in self._sheet.rows():
            get = row.cells.get
            address, reference, asset = get("address"), get("reference"), row.cells["asset"].lower()
            if not (address or reference) and row.has_label_of_a_total:
                continue
            if self._sheet.file.constants and is_label_of_a_total(row.cells["order_id"]):
                continue
            if row.cells["order_id"] == previous_id and not row.cells["amount"]:
                continue  # Shopify gives an order's total only in the row of its first item.
            previous_id = row.cells["order_id"]
            if problem := row.problem or _missing_cell(row):
                raise InputError(f"{self._sheet.name}: line {row.line}: {problem}.", code="bad_rows")
            if address and not _is_address(address):
                raise cells.error(row, "address", "is shortened or damaged")
            if cells.unit(row, "amount") not in (asset, None):
                raise cells.error(row, "amount", f"is not in {row.cells['asset']}")
            if (amount := cells.amount(row, "amount"))[0] == "-":
                raise cells.error(row, "amount", "is below zero")
            if amount == "0":
                self._free_orders += 1
                continue
            created_at, expires_at = cells.time(row, "created_at"), cells.time(row, "expires_at", end_of_day=True)
            if created_at and expires_at and expires_at < created_at:
                raise cells.error(row, "expires_at", "is before the order was created")
            if type(get("expires_at")) is Midnight:
                self._midnights.append(row.line)
            self._assets.add(asset)
            self._any_expiry = self._any_expiry or expires_at is not None
            if address:
                payee, self._any_address = _address_payee(address, asset), True
            else:
                payee, self._any_reference = _reference_payee(reference, asset), True
            if chain := chain_named(get("chain") or "") or None:
                self._chains.add(chain)
            period = created_at or -inf, expires_at or inf
            yield payee, str(previous_id), amount, chain, str(reference) if reference else None, *period, row.line

    def _deposits(self, db: Database, logs: SharedLogs) -> Iterator[Row]:
        since = self._start - FARTHEST_ZONE * self._cells.assumed_utc
        found = tracked(transfers.incoming(db, since), self._progress, "Reading deposits", transfers.count(db))
        for id_, amount, at, chain, network, reference, is_creditable, address, symbol, asset, log in found:
            if logs.counts_elsewhere(db, log):
                continue
            asset = symbol.lower() if symbol and symbol.lower() in self._assets else (asset or "").lower()
            chain, network = chain and chain_named(chain), network and chain_named(network)
            self._names_in_use.update((asset, chain, network))
            self._unknown_amounts += is_creditable and amount is None and at >= self._start
            payee = _address_payee(address or "", asset)
            other = _reference_payee(reference, asset) if self._any_reference and reference else None
            if other and not self._any_address:
                payee, other = other, None
            yield payee, other, id_, amount, at, chain, network, reference, is_creditable


def _address_payee(address: str, asset: str) -> str:
    return f"address {plain(address)} {asset}"


def _reference_payee(reference: str | None, asset: str) -> str:
    return f"reference {reference} {asset}"


def _missing_cell(row: SheetRow) -> str | None:
    if not (row.cells["order_id"] and row.cells["asset"]) or is_label_of_a_total(row.cells["order_id"]):
        return "it lacks its order_id or its asset"
    return None if row.cells.get("address") or row.cells.get("reference") else "it has no address and no reference"


def _decoded(rows: Iterator[Row]) -> tuple[list[Order], list[Deposit]]:
    orders, deposits = [], []
    for row in rows:
        if len(row) == len(_ORDER) - 1:  # An order's row is shorter than a deposit's.
            _, id_, amount, chain, reference, created_at, expires_at = row
            orders.append(Order(id_, Decimal(amount), chain, reference, created_at, expires_at))
        else:
            _, id_, amount, at, chain, network, reference, is_creditable = row
            deposits.append(Deposit(id_, amount and Decimal(amount), at, (chain, network), reference, is_creditable))
    return orders, deposits
