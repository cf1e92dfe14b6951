"""All four sheets, as people and spreadsheets save them."""

import csv
import io
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest

from tests.checks.test_reconcile import report
from tests.support import DATA, wire
from tests.support.evm import worth
from tests.support.inbox import pull, subscribed
from wsctl.books.sheets.workbook import MAX_WORKBOOK

SHEETS, TX = DATA / "sheets", "0x" + "ab" * 32
AGAINST = "reconcile --since 2020-01-01 --against"
OTHER = "0x" + "44" * 20


@pytest.fixture
def endpoint(wsctl, sandbox, app):
    """The inbox has one deposit: 50.01 USDT to `wire.WALLET` on BSC, at 2026-11-01 10:21 UTC."""
    endpoint, _ = subscribed(wsctl, sandbox, app.url, "--wait")
    paid = wire.ON_BSC | worth(5001 * 10**16) | {"tx_hash": TX, "block_time": "2026-11-01T10:21:00Z"}
    pull(wsctl, wire.activity("finalized", **paid))
    return endpoint


def matched(wsctl, *words, **settings):
    result = wsctl("orders match -o json", *words, **settings)
    return " ".join(f"{row['order_id']}:{row['status']}" for row in result.json), result.err


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def as_csv(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    ("line", "statuses", "says"),
    [
        ("orders-late-exact.csv", "new:unpaid old:late", "using order_id, amount, asset, address, created_at, exp"),
        ("orders-unknown-heading.csv", "1:unpaid", "created_at (Date Created)"),
        ("orders-local-time.csv", "1:unpaid", "--timezone"),
        ("orders-local-time.csv --timezone Asia/Shanghai", "1:paid", "using"),
        ("orders-exponent.csv", "1:paid", "may have cut digits"),
        ("orders-gbk.csv --encoding gbk", "1:paid", "ignoring note"),
        ("orders-utf16.txt", "1:paid", "using"),
    ],
)
def test_orders_that_were_once_misread(wsctl, endpoint, line, statuses, says):
    name, *options = line.split()
    found, remarks = matched(wsctl, SHEETS / name, *options)
    assert (found, says in remarks, "--timezone" in remarks) == (statuses, True, says == "--timezone")


def test_credits_and_addresses_that_were_once_misread(wsctl, endpoint):
    assert report(wsctl, f"{AGAINST} {SHEETS}/credits-row-number.csv", 0)["amounts"]["status"] == "pass"
    Path("mine.csv").write_text(f"id,Beleg,amount\n1,{TX},50.01")
    assert report(wsctl, f"{AGAINST} mine.csv", 0)["amounts"]["status"] == "pass"
    assert report(wsctl, f"{AGAINST} {SHEETS}/credits-unit-in-heading.csv", 1)["amounts"]["status"] == "fail"
    wsctl("addresses import", SHEETS / "wallets-other-words.csv")
    assert [(row["chain"], row["reference"]) for row in wsctl.json("addresses list")] == [("bsc-mainnet", "c-1")]


FORMS = {
    "workbook": lambda rows: (workbook([], [["报表"], [], *rows]), ""),
    "utf-16": lambda rows: (as_csv(rows, "\t").encode("utf-16"), ""),
    "gbk": lambda rows: (as_csv(rows).encode("gbk"), "--encoding gbk"),
    "a BOM outweighs the option": lambda rows: (as_csv(rows, ";").encode("utf-8-sig"), "--encoding gbk"),
}


@pytest.mark.parametrize("form", FORMS)
def test_all_four_sheets_in_chinese(wsctl, endpoint, form):
    def saved(*rows):
        content, options = FORMS[form](rows)
        Path("sheet").write_bytes(content)
        return ["sheet", *options.split()]

    times = datetime(2026, 11, 1, 18, 10), datetime(2026, 11, 1, 18, 40)
    headings = ["订单号", "金额（USDT）", "币种", "收款地址", "网络", "创建时间(UTC+8)", "过期时间（北京时间）"]
    assert matched(wsctl, *saved(headings, [7, 50.01, "USDT", wire.WALLET, "BEP20", *times]))[0] == "7:paid"
    rows = wsctl.json(AGAINST, *saved(["序号", "交易哈希", "金额"], [1, TX, 50.01], ["合计", "", 50.01]))
    assert {row["check"]: row["status"] for row in rows}["amounts"] == "pass"
    wallets = saved(["链", "钱包地址", "用户ID"], ["BNB Smart Chain (BEP20)", OTHER, 1001], ["合计", 1])
    wsctl("addresses import", *wallets)
    [entry] = wsctl.json("addresses list")
    [watch] = wsctl.json("walletshield subscriptions import --yes --endpoint", endpoint, *wallets)
    assert (entry["chain"], entry["reference"]) == (watch["network"], watch["reference"]) == ("bsc-mainnet", "1001")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            "Name,Email,Currency,Subtotal,Total,Created at,Lineitem name\n"
            "A,a@example.com,USD,45.00,50.01,2026-11-01 18:10:00 +0800,Tea\n"
            "A,a@example.com,,,,2026-11-01 18:10:00 +0800,Cup",
            f"--column order_id=Name --column amount=Total --constant asset=USDT --constant address={wire.WALLET}",
        ),
        (
            "Order Number,Order Date,Item Name,Order Total Amount,_pay_to\n"
            f"A,2026-11-01 10:10,Tea,50.01,{wire.WALLET}\nA,2026-11-01 10:10,Cup,50.01,{wire.WALLET}",
            "--column amount=order-total-amount --column address=_pay_to --constant asset=USDT",
        ),
        (
            "OrderId,InvoiceId,InvoiceCreatedDate,InvoiceExpirationDate,Destination,Paid,InvoiceCurrency,InvoicePrice\n"
            + "".join(f"o,A,11/01/2026 10:10,11/13/2026 10:40,{wire.WALLET},{paid},USD,50.01\n" for paid in (20, 30)),
            "--column order_id=InvoiceId --column amount=InvoicePrice --column address=Destination "
            "--constant asset=USDT",
        ),
        (
            "id,trade_id,order_id,block_transaction_id,actual_amount,amount,token,status,created_at\n"
            f"1,t,A,,50.0100,360.0000,{wire.WALLET},1,2026-11-01 18:10:00",
            "--column amount=actual_amount --column address=token --constant asset=USDT --timezone +08:00",
        ),
    ],
    ids=["Shopify", "WooCommerce", "BTCPay", "epusdt"],
)
def test_exports_of_shops(wsctl, endpoint, text, options):
    assert matched(wsctl, "-", *options.split(), stdin=text)[0] == "A:paid"


def test_times_that_could_pay_the_wrong_order(wsctl, endpoint):
    def rows(headings, *orders):
        return [
            ["order_id", "asset", "address", "amount", *headings],
            *([n, "USDT", wire.WALLET, *o] for n, o in enumerate(orders)),
        ]

    def at(hour, minute=0):
        return datetime(2026, 11, 1, hour, minute)

    times = "created_at", "expires_at"
    local = as_csv(rows(times, (50.01, at(15, 45), at(15, 55)), (12, at(10, 15), at(10, 40)), (0, at(1), at(2))))
    assert all(words in matched(wsctl, "-", stdin=local)[1] for words in ("--timezone", "1 order with nothing to pay"))
    assert (
        matched(wsctl, "-", stdin=as_csv(rows(["Created (UTC+8)", "Expires"], (50.01, at(18), at(18, 15)))))[0]
        == "0:late"
    )
    Path("sheet").write_bytes(workbook(rows(times, (50.01, datetime(2026, 10, 31), at(0)), (1, at(11), at(12)))))
    assert "line 2: the expires_at may be" in wsctl("orders match sheet", status=2).err


def test_a_heading_that_is_not_known_is_named(wsctl, endpoint):
    text = f"order_id,amount,asset,address,Erstellt\n1,50.01,USDT,{wire.WALLET},2026-11-05"
    remarks = matched(wsctl, "-", stdin=text)[1]
    assert "warning: -: ignoring Erstellt" in remarks and "created_at" in remarks and "--column" in remarks
    assert matched(wsctl, "-", "--column", "created_at=erstellt", stdin=text)[0] == "1:unpaid"


def test_what_cannot_be_read_names_the_cause(wsctl, endpoint):
    head, tail = ["order_id", "amount", "asset", "address"], ["USDT", wire.WALLET]
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(MAX_WORKBOOK + 1))
    for content, options, says in [
        ((SHEETS / "orders-gbk.csv").read_bytes(), "", "--encoding"),
        (workbook([[], head, [1, 50.0123456789012, *tail]]), "", "line 3: the amount '50.0123456789012' fills the 15"),
        (workbook([head, [1, 0.1 + 0.7, *tail]]), "", "may be cut"),
        (workbook([head, [20261101102100123456, 5, *tail]]), "", "keep that column as text"),
        (workbook([head, [1.10, 5, *tail]]), "", "keep that column as text"),
        (workbook([head, [1, "#DIV/0!", *tail]]), "", "'#DIV/0!' is not an amount"),
        (workbook([head, [1, 5, *tail]], [head, [2, 5, *tail]]), "", "Sheet and Sheet1"),
        (workbook([head, [1, 5, *tail]])[:-200], "", "cannot be read as a workbook"),
        (bomb.getvalue(), "", "once unpacked, is larger than"),
        (b"PK\x03\x04" + bytes(MAX_WORKBOOK), "", "is larger than"),
        (as_csv([head, ["2.02611E+19", 5, *tail]]), "", "keep that column as text"),
        (as_csv([[*head, "actual_amount"], [1, 360, *tail, 50]]), "", "--column amount=HEADING"),
        (as_csv([head, [1, 5, "USD", OTHER], [2, 5, "EUR", OTHER]]), "--constant asset=USDT", "line 3: it is in EUR"),
        (as_csv([head, [1, 5, *tail], [2, 5, "USDT", OTHER]]), f"--constant address={OTHER}", "cannot be both"),
        (workbook([head, {"XFD": 1}, *[{"A": 1}] * 400]), "", "reaches to the cell XFD402"),
        (as_csv([["order_id", "Amount (USDC)", *head[2:]], [1, 5, *tail]]), "", "is not in USDT"),
        (as_csv([head[:2], [1, 5]]), "", "--constant asset=VALUE"),
        (as_csv([head]), "--column amount=Total", "no heading 'Total'"),
        (as_csv([head]), "--column price=amount", "Its columns are order_id"),
        (as_csv([head]), "--encoding base64", "not an encoding"),
        (as_csv([head]), "--timezone Mars/Olympus", "not a zone"),
        ("", "", "is empty"),
    ]:
        Path("sheet").write_bytes(content if isinstance(content, bytes) else content.encode())
        error = wsctl.error("orders match sheet", *options.split(), status=2)
        assert says in f"{error['message']} {error['hint']}"


def test_a_float_is_not_taken_for_the_id_of_a_credit(wsctl, endpoint):
    Path("mine.xlsx").write_bytes(workbook([["id", "amount"], [1234567890123456789, 50.01]]))
    assert report(wsctl, f"{AGAINST} mine.xlsx", 1)["unreadable rows"]["status"] == "fail"


def test_a_chain_keeps_a_name_that_the_operator_gave_it(wsctl, endpoint):
    wsctl("profile add q --provider pqpa")
    wsctl("assets set -p q chain:11 token:50 --chain bsc")
    wsctl("addresses import -p q -", stdin=f"chain,address\nBSC,{OTHER}\nArbitrum (ERC20),{OTHER}", status=2)
    wsctl("addresses import -p q -", stdin=f"chain,address\nBSC,{OTHER}\nERC-20,{OTHER}")
    assert {row["chain"] for row in wsctl.json("addresses list -p q")} == {"bsc", "ethereum-mainnet"}


def test_a_workbooks_midnight_is_refused_only_where_it_decides(wsctl, endpoint):
    def expiring(day):
        heading = ["order_id", "amount", "asset", "address", "expires_at"]
        rows = [["a", "50.01", "USDT", wire.WALLET, datetime(2026, 11, day)]]
        Path("orders.xlsx").write_bytes(workbook([heading, *rows]))
        return "orders.xlsx"

    assert "line 2: the expires_at may be that day's start" in wsctl("orders match", expiring(1), status=2).err
    assert matched(wsctl, expiring(2))[0] == "a:paid"


def test_a_payment_within_the_tolerance_shows_that_the_times_may_be_local(wsctl, endpoint):
    heading = "order_id,amount,asset,address,created_at,expires_at"
    sheet = f"{heading}\na,50.02,USDT,{wire.WALLET},2026-11-01 18:00,2026-11-01 18:30\n"
    assert "--timezone" not in matched(wsctl, "-", stdin=sheet)[1]
    assert "--timezone" in matched(wsctl, "-", "--tolerance", "0.05", stdin=sheet)[1]


def test_a_stray_cell_is_refused_even_if_the_sheet_states_no_range(wsctl, endpoint):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ90000"] = "order_id", "x"
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as stated, zipfile.ZipFile("orders.xlsx", "w") as unstated:
        for part in stated.namelist():
            unstated.writestr(part, stated.read(part).replace(b'<dimension ref="A1:ZZ90000"', b"<dimension"))
    assert "reaches to the cell ZZ90000" in wsctl("orders match orders.xlsx", status=2).err
