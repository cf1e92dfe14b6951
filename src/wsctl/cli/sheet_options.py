"""The options of every command that reads a sheet."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wsctl.cli.context import Cli
from wsctl.cli.options import assignments
from wsctl.errors import UsageError
from wsctl.times import parse_zone

if TYPE_CHECKING:
    from wsctl.books.sheets.sheet import SheetFile

Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="NAME=HEADING", help="Read NAME from this column. NAME= leaves it out."),
]
Constants = Annotated[
    list[str] | None, typer.Option("--constant", metavar="NAME=VALUE", help="Give every row this NAME.")
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as gbk, for a CSV file that has no BOM and is not UTF-8.")
]
Timezone = Annotated[
    str | None, typer.Option(metavar="ZONE", help="Of times that name none, such as Asia/Shanghai (default: UTC).")
]


def sheet_file(
    cli: Cli, path: Path, columns: Columns, constants: Constants, encoding: Encoding, timezone: Timezone = None
) -> "SheetFile":
    from wsctl.books.sheets.sheet import SheetFile

    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
    except LookupError:
        raise UsageError(f"--encoding: {encoding!r} is not an encoding such as gbk, big5 or cp1252.") from None
    try:
        zone = parse_zone(timezone) if timezone else None
    except ValueError as problem:
        raise UsageError(f"--timezone: {problem}.") from None
    headings, values = _by_column(columns, "--column"), _by_column(constants, "--constant")
    return SheetFile(path, cli.out.note, cli.out.warn, headings, values, encoding, zone)


def _by_column(words: list[str] | None, option: str) -> dict[str, str]:
    given = {name.strip().lower().replace("-", "_"): text.strip() for name, text in assignments(words, option).items()}
    return {"chain" if name == "network" else name: text for name, text in given.items()}
