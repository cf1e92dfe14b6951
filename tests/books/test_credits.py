"""`reconcile --against`, on files as people save them."""

import re
from pathlib import Path

import pytest

from tests.checks.test_reconcile import report, troubles
from tests.support.evm import worth
from tests.support.inbox import pull, subscribed
from tests.support.wire import ON_BSC, activity
from wsctl.books.sheets.cells import Cells
from wsctl.books.sheets.columns import Column
from wsctl.books.sheets.sheet import Sheet, SheetFile
from wsctl.books.sheets.words import may_stand_for
from wsctl.errors import InputError
from wsctl.times import parse_zone, rfc3339

A, B = (f"0x{number:064x}" for number in (0xA1, 0xB2))


@pytest.fixture
def against(wsctl, sandbox, app):
    """The inbox has 1234.5 in transaction A, and 7 and 8 in B."""
    subscribed(wsctl, sandbox, app.url, "--wait")
    payments = enumerate([(A, 12345), (B, 70), (B, 80)])
    pull(
        wsctl,
        *(
            activity("finalized", n, **ON_BSC | worth(tenths * 10**17), tx_hash=tx, event_index=n)
            for n, (tx, tenths) in payments
        ),
    )

    def run(text, status, *options):
        Path("mine.csv").write_text(text, newline="")
        return report(wsctl, f"reconcile --against mine.csv --since 2020-01-01 {' '.join(options)}", status)

    return run


def test_the_same_books_in_many_forms(against):
    for text, *options in [
        (f"tx_hash,amount\n{B},8\n{A},1234.50\n{B},7\n",),
        (f'Transaction ID,Transaction Hash,Quantity\n1,"{A}","1,234.5"\n2,{B},7\n3,{B},8.000\n',),
        (f"Oktober\r\n\r\nDatum;TXID;Amount (USDT)\r\nx;{A};1.234,5\r\nx;{B};7,000\r\nx;{B};8\r\nSumme;;1.249,5\r\n",),
        (f'Txn Hash\tValue\n="{A}"\t1 234.5 USDT\n\'{B}\t7\n{B[2:].upper()}\t8\nTotal\t1249.5\n',),
        (f"deposit_id,hash,amount\n1,https://explorer.example/tx/{A},1234.5\n2,{B},7\n3,{B},8\n",),
        (f"id,amount_raw\nact_0,12345{'0' * 17}\nACT_1,7{'0' * 18}\n{B},8{'0' * 18}\n",),
        (f"id,Beleg,Betrag,amount\n1,{A},1234.5,0\n2,{B},7,0\n3,{B},8,0\n", "--id-column Beleg --amount-column betrag"),
    ]:
        found = against(text, 0, *options)
        assert [found[name]["status"] for name in ("amounts", "missing", "unreadable rows")] == ["pass"] * 3, text


@pytest.mark.parametrize(
    ("heading", "cells", "status"),
    [
        ("amount,asset", "1234.5,USDT-BEP20", "pass"),
        ("amount,TokenSymbol", "1234.5,BSC-USD", "pass"),
        ("amount,Currency", "1234.5,usd", "pass"),
        ("amount,币种", "1234.5,", "pass"),
        ("amount,Token", "1234.5,BEP-20: Binance-Peg BSC-USD", "pass"),
        ("amount,coin", "1234.5,usdtbsc", "pass"),
        ("amount,Token,Token Symbol", "1234.5,Some Name,USDT", "pass"),
        ("amount,Token", "1234.5,Tether USD(USDT)", "pass"),
        ("amount,币种", "1234.5,美元", "pass"),
        ("amount,Token", "1234.5,Tether USD Bridged ZED20", "fail"),
        ("amount,Crypto", "1234.5,ETH", "fail"),
        ("amount,asset", "1234.5,aUSDT", "fail"),
        ("amount,asset", "1234.5,USDT.z", "fail"),
        ("amount,currency,token_symbol", "1234.5,USD,USDC", "fail"),
        ("amount,币种", "1234.5,USDC", "fail"),
        ("amount,asset", "1234.5 USDC,USDT", "fail"),
        ("amount (USDC),note", "1234.5,", "fail"),
        ("note,coin", ",ETH", "fail"),
    ],
)
def test_a_credit_in_another_asset_does_not_agree(against, heading, cells, status):
    found = against(f"hash,{heading}\n{A},{cells}\n", 1)
    assert found["amounts"]["status"] == status


@pytest.mark.parametrize(
    ("coin", "own_names", "tokens"),
    [
        ("TRX", ["Tron (TRX)", "TRX-TRC20"], ["USDT-TRX", "USDC (TRX)", "TRX_USDT", "BTT (TRX)"]),
        ("TRX", ["Tron", "波场币 (TRX)", ""], ["TRX_BTT", "T"]),
        ("ETH", ["Ether (ETH)", "ETH (Arbitrum)", "BEP20 ETH", "Native ETH"], ["DAI (ETH)", "link_eth", "ETHFI-ETH"]),
        (
            "ETH",
            ["Ethereum", "ETH Mainnet", "ETH_BASE"],
            ["ETH_DAI", "ETH (WETH)", "ETH+", "ETH (Sepolia)", "ERC20"],
        ),
        ("ETH", ["Ethereum (ETH)"], ["TRON (ETH)", "Arbitrum (ETH)", "ETHon", "以太坊" * 100 + "!"]),
        ("BNB", ["Binance Coin (BNB)", "BNB (BEP20)", "BSC_BNB"], ["CAKE (BNB)", "BNB-CAKE (BEP20)"]),
        ("BNB", ["BNB Smart Chain (BNB)", "Binance Coin"], ["ETH (BNB)", "BNB_ETH", "ETH (BNB Smart Chain)"]),
    ],
)
def test_a_coin_does_not_stand_for_a_token_on_its_chain(coin, own_names, tokens):
    assert [cell for cell in (*own_names, *tokens) if may_stand_for(coin, cell)] == own_names


def test_rows_that_name_nothing_are_settled_before_anything_is_credited(against):
    found = against("id,amount\nact,1234.5\n", 1)
    assert ("credit it" in found["missing"]["fix"], found["amounts"]["status"]) == (False, "skip")


def test_two_stages_with_an_amount_each_are_two_credits(wsctl, against):
    pull(wsctl, activity("detected", 1, **ON_BSC | worth(7 * 10**18), tx_hash=B, event_index=1))
    rows = ["evt_detected_1", "evt_finalized_1"]
    assert against("\n".join(["event_id", *rows]), 1)["doubled"]["status"] == "pass"
    assert against("\n".join(["event_id,amount", *(f"{row},7" for row in rows)]), 1)["doubled"]["status"] == "fail"


def test_amounts_are_compared(against):
    assert "and not USDC" in against(f"hash,Amount (USDC)\n{A},1234.5\n{B},7\n{B},8", 1)["amounts"]["detail"]
    assert len(against(f"hash,amount\n{A},999999\n{B},999999\n{B},999999\n", 1)["amounts"]["items"]) == 3
    found = against(f"hash,amount\n{A},1234.5\n{B},9\n{B},7\n", 1)
    assert (troubles(found), found["amounts"]["items"]) == ({"amounts": "fail"}, ["line 3: act_2 is 8, and not 9"])
    assert against(f"hash\n{A}\n{B}\n{B}\n", 0)["amounts"]["status"] == "skip"
    assert against(f"hash,amount\n{A},\n{B},7\n{B},8\n", 0)["amounts"]["status"] == "skip"


@pytest.mark.parametrize("damaged", ["", "0xabc...", A[:40], "1.2E+63", "#NUM!", "1234567890123450000"])
def test_a_damaged_id_is_named_and_nothing_is_advised_for_crediting(against, damaged):
    found = against(f"tx_hash,amount\n{B},7\n{damaged},1234.5\n{B},8\n", 1)
    assert troubles(found) == {"unreadable rows": "fail"}
    assert found["unreadable rows"]["items"][0].startswith("line 3")
    assert "credit" not in found["missing"]["fix"]


def test_a_provider_without_a_feed_excuses_only_the_rows_that_could_be_its_own(wsctl, sandbox, against):
    sandbox.add_profile(wsctl, "pqpa")
    true = f"id,amount,provider\n{A},1234.5,\n{B},7,\n{B},8,\n"
    unknown_hash = f"0x{0xC3:064x}"
    for invented in ("act_99,5,", "waas:tx-9,5,", f"waas:{unknown_hash},5,", f"{unknown_hash},5,WalletShield"):
        found = against(f"{true}{invented}\nrecharge:77,5,", 1, "--all")
        assert (troubles(found)["extra"], troubles(found)["unknown"]) == ("fail", "warn")
        assert [item.split()[1] for item in found["extra"]["items"]] == ["5:"]
    for possible in ("77,5,", "pqpa:recharge:77,5,", f"{unknown_hash},5,", f"{unknown_hash},5,pqpa"):
        assert against(true + possible, 0, "--all")["extra"]["status"] == "warn"


def test_a_table_shows_each_comparison_that_was_not_made(wsctl, sandbox, against):
    sandbox.add_profile(wsctl, "pqpa")
    against(f"id\n{A}\n{B}\n{B}\n", 0, "--all")
    table = wsctl("reconcile --all --against mine.csv --since 2020-01-01 -o table").out
    assert re.findall(r"^skip +(\w+) +Not checked", table, re.M)[-4:] == ["missing", "extra", "reverted", "amounts"]


def read(tmp_path, name, *cells, delimiter="\t", zone=None):
    (path := tmp_path / "sheet.csv").write_text("\n".join(f"{cell}{delimiter}x" for cell in (name, *cells)))

    sheet = Sheet(SheetFile(path, print, print, timezone=zone and parse_zone(zone)), {name: Column(name)}, [name])
    cells = Cells(sheet)
    return [cells.amount(row, name) if name == "amount" else rfc3339(cells.time(row, name)) for row in sheet.rows()]


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        (["1.234", "5.5"], ["1.234", "5.5"]),
        (["1.234", "0,5"], ["1234", "0.5"]),
        (["1,234", "0.5"], ["1234", "0.5"]),
        (["1,234", "1.234,56"], ["1.234", "1234.56"]),
        (["1.2E+3", "5,001e1", "1E-18"], ["1200", "50.01", "0.000000000000000001"]),
        (["1'234'567.80", "$12", "007.10", "1,234,567"], ["1234567.8", "12", "7.1", "1234567"]),
    ],
)
def test_amounts(tmp_path, cells, meant):
    assert read(tmp_path, "amount", *cells) == meant


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-10-17T14:05:00Z", "2026-10-17 14:05", "2026-10-17 16:05:00+02:00", "2026/10/17 14:05:00 UTC"),
        *("17.10.2026 14:05", "10/17/2026 2:05 PM", "17/10/26 14:05", "Oct 17, 2026 2:05pm", "17-Oct-2026 14:05"),
        *("1792245900", "1792245900000", "46312.586805556"),
        *("2026年10月17日 14:05", "2026-10-17 22:05:00 +0800", "2026/10/17 22:05 UTC+8"),
    ],
)
def test_times(tmp_path, cell):
    assert read(tmp_path, "created_at", cell) == ["2026-10-17T14:05:00Z"]


@pytest.mark.parametrize("zone", ["Asia/Shanghai", "+08:00", "utc+8", "+0800"])
def test_a_zone_applies_only_to_times_that_name_none(tmp_path, zone):
    local = ["2026-10-17 22:05", "2026/10/17 22:05", "46312.920138889"]
    zoned = ["2026-10-17T14:05:00Z", "2026-10-17 16:05:00+02", "2026/10/17 14:05 UTC", "1792245900"]
    assert {*read(tmp_path, "created_at", *local, *zoned, zone=zone)} == {"2026-10-17T14:05:00Z"}


@pytest.mark.parametrize("cell", ["2026-10-25 02:30", "2026-03-29 02:30"])
def test_a_local_time_that_came_twice_or_never_is_named(tmp_path, cell):
    with pytest.raises(InputError, match=r"line 2: .* changes its clocks"):
        read(tmp_path, "created_at", cell, zone="Europe/Berlin")


def test_the_column_settles_the_order_of_day_and_month(tmp_path):
    assert read(tmp_path, "created_at", "01/02/2026", "13/02/2026")[0] == "2026-02-01T00:00:00Z"
    assert read(tmp_path, "created_at", "01/02/2026", "02/13/2026")[0] == "2026-01-02T00:00:00Z"


@pytest.mark.parametrize(
    ("name", "cells", "delimiter"),
    [
        ("amount", ["1,234"], "\t"),
        ("amount", ["1.234"], ";"),
        ("amount", ["1.234", "0,5", "0.5"], "\t"),
        ("amount", ["12,34,5"], "\t"),
        ("created_at", ["01/02/2026"], "\t"),
        ("created_at", ["2026-13-01"], "\t"),
        ("created_at", ["2026-10-01+08:00"], "\t"),
    ],
)
def test_what_is_ambiguous_names_its_cell(tmp_path, name, cells, delimiter):
    with pytest.raises(InputError, match=f"line 2: the {name} "):
        read(tmp_path, name, *cells, delimiter=delimiter)
