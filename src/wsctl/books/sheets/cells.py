"""Amounts and dates as people write them. An ambiguous cell follows the rest of its column, or is an error."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import cache

from wsctl.books.sheets.sheet import Sheet, SheetRow
from wsctl.books.sheets.workbook import Number
from wsctl.errors import InputError
from wsctl.providers.amounts import trim
from wsctl.times import ZONE_OFFSET, parse_zone

DAY, _EPOCH = 86400, datetime(1970, 1, 1)
_LAST_DAY = (datetime(9999, 12, 31) - _EPOCH).total_seconds()
_is_plain = re.compile(r"(?![1-9]\d{0,2}\.\d{3}\Z)(0|[1-9]\d{0,77})(\.\d{1,78})?", re.ASCII).fullmatch
"""The fast path. It leaves out numbers such as 1.234, where the point may separate thousands."""
_has_exponent = re.compile(r"\d(?:[.,]\d{1,40})?[eE][+-]?\d\d?", re.ASCII).fullmatch
_UNIT = re.compile(r"\A(\$|USD[TC]?)\s*|\s*(\$|USD[TC]?)\Z", re.IGNORECASE)
_NUMBER = {
    mark: re.compile(rf"([+-]?)([1-9]\d{{0,2}}(?:[{other}'’\s]\d{{3}}){{1,25}}|\d{{1,78}})(?:[{mark}](\d{{1,78}}))?")
    for mark, other in (".,", ",.")
}
_CLOCK = re.compile(rf"[\sT,]+(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([AP]M)?\s*(?:Z|UTC|GMT)?({ZONE_OFFSET})?\Z")
_has_own_zone = re.compile(rf"(?i):\d\d.*(Z|UTC|GMT|{ZONE_OFFSET})\Z|\A\d{{10}}").search
_DATE_FORMS: tuple[str, ...] = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%Y年%m月%d日")
_DATE_FORMS += tuple(f"{form} {year}" for form in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%Y", "%y"))
_EITHER_ORDER = re.compile(r"(\d\d?)[/-](\d\d?)[/-](\d{4}|\d\d)")
_TIMES = "created_at", "expires_at"

Readings = dict[str, str] | dict[str, float]
"""A cell's value under each convention that fits it: a decimal mark, or an order of day and month."""


class Cells:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._conventions: dict[object, set[str]] = {}
        self._zones: dict[str, tzinfo | None] = {}
        self._units = {name: sheet.unit_of(name) for name in (*sheet.places, *sheet.file.constants)}
        self._has_warned = False
        self.assumed_utc = False
        """Whether it has read a time for which neither the sheet nor the user names a zone."""

    def amount(self, row: SheetRow, name: str) -> str:
        """A plain decimal without trailing zeros."""
        if type(text := row.cells[name]) is Number:
            if text.may_be_cut:
                hint = f"Export the amounts as text, or as CSV. `--column {name}=` leaves them out."
                raise self.error(row, name, "fills the 15 digits that a spreadsheet keeps, so it may be cut", hint)
            self._warn_of_cut_digits(row, name, "is stored as a number, and not as text")
            return trim(str(text))
        if _is_plain(text):
            return trim(text)
        if _has_exponent(text):
            self._warn_of_cut_digits(row, name, "has an exponent")
            return trim(f"{Decimal(text.replace(',', '.')):f}")
        if not (readings := _amounts(text)):
            raise self.error(row, name, "is not an amount such as 1234.5")
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        marks = self._conventions_in(_amounts, name)
        if not marks and "," not in text and self._sheet.delimiter == ",":
            marks = {"."}
        if len(marks) != 1:
            raise self.error(row, name, f"may be {' or '.join(readings.values())}", "Write it without separators.")
        return readings[min(marks)]

    def unit(self, row: SheetRow, name: str) -> str | None:
        """The token that the amount's own cell names, as in `50 USDT`, or else its heading."""
        unit = row.cells[name].lower().strip("0123456789.,'’ $+-")
        return unit if unit.isalpha() and unit != "e" else self._units[name]

    def time(self, row: SheetRow, name: str, *, end_of_day: bool = False) -> float | None:
        """The zone is the cell's, the heading's, the user's or UTC. A date alone is that day's start, or its end."""
        if not (text := row.cells.get(name)):
            return None
        moment = self._as_written(row, name, end_of_day)
        if name not in self._zones:
            self._zones[name] = self._zone_of(name)
        if (zone := self._zones[name]) is None:
            self.assumed_utc = self.assumed_utc or not _has_own_zone(text)
            return moment
        if _has_own_zone(text):
            return moment
        local = _EPOCH + timedelta(seconds=min(moment, _LAST_DAY))
        if (offset := zone.utcoffset(local)) != zone.utcoffset(local.replace(fold=1)):
            raise self.error(
                row, name, f"is in the hour in which {zone} changes its clocks", "Write it with its offset."
            )
        return moment - (offset.total_seconds() if offset else 0)

    def error(self, row: SheetRow, name: str, problem: str, hint: str | None = None) -> InputError:
        return InputError(self._about(row, name, problem), hint, code="bad_cell")

    def _zone_of(self, name: str) -> tzinfo | None:
        """The zone in this column's heading, or else --timezone, or else the zone in the other time
        column's heading.
        """
        units = (self._sheet.unit_of(column) for column in (name, *_TIMES))
        own, *others = (parse_zone(unit) if unit and unit[:3] != "usd" else None for unit in units)
        return own or self._sheet.file.timezone or next(filter(None, others), None)

    def _about(self, row: SheetRow, name: str, problem: str) -> str:
        return f"{self._sheet.name}: line {row.line}: the {name} {row.cells[name]!r:.80} {problem}."

    def _warn_of_cut_digits(self, row: SheetRow, name: str, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._sheet.file.warn(
                f"{self._about(row, name, reason)} A spreadsheet may have cut digits from such cells."
            )

    def _as_written(self, row: SheetRow, name: str, end_of_day: bool) -> float:
        """A time without a zone is read as UTC."""
        if len(text := row.cells[name]) > len("2026-10-17") and (moment := _iso_time(text)) is not None:
            return moment
        if not (readings := _times(text)):
            raise self.error(row, name, "is not a date such as 2026-10-17 04:00")
        moments = set(readings.values())
        if len(moments) > 1:
            orders = self._conventions_in(_times, *_TIMES)
            moments = {readings[order] for order in orders if order in readings}
        if len(moments) != 1:
            raise self.error(row, name, "may have the day or the month first", "Write dates as 2026-10-17.")
        to_end = end_of_day and ":" not in text and not re.fullmatch(r"\d{10,}|\d+\.\d+", text)
        return moments.pop() + (DAY if to_end else 0)

    def _conventions_in(self, read: Callable[[str], Readings], *names: str) -> set[str]:
        """The conventions that the columns' unambiguous cells use. This takes a second pass."""
        if names not in self._conventions:
            cells = (row.cells.get(name, "") for row in self._sheet.rows() for name in names)
            readings = (read(cell) for cell in cells if type(cell) is not Number)
            self._conventions[names] = {kind for found in readings if len(found) == 1 for kind in found} - {"any"}
        return self._conventions[names]


def _amounts(text: str) -> dict[str, str]:
    text, readings = _UNIT.sub("", text), {}
    for mark, pattern in _NUMBER.items():
        if number := pattern.fullmatch(text):
            whole, fraction = int(re.sub(r"\D", "", number[2])), "".join(str(int(digit)) for digit in number[3] or "0")
            readings[mark] = number[1].strip("+") + trim(f"{whole}.{fraction}")
    return readings


def _iso_time(text: str) -> float | None:
    if text[4:5] != "-" or text[10:11] not in "T ":
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()


def _times(text: str) -> dict[str, float]:
    if (moment := _iso_time(text)) is not None:
        return {"any": moment}
    if re.fullmatch(r"\d{10}(\d{3}|\.\d+)?", text):
        return {"any": float(text) / (1000 if len(text) == 13 and text.isdigit() else 1)}
    if re.fullmatch(r"[3-6]\d{4}(\.\d+)?", text):  # A spreadsheet counts days since the end of 1899.
        return {"any": round((float(text) - 25569) * DAY)}
    text, seconds = text.upper(), 0.0
    if clock := _CLOCK.search(text):
        if (since_midnight := _seconds(clock)) is None:
            return {}
        text, seconds = text[: clock.start()], since_midnight
    return {order: day + seconds for order, day in _days(text).items()}


def _seconds(clock: re.Match[str]) -> float | None:
    hours, minutes, seconds, half, zone = int(clock[1]), int(clock[2]), float(clock[3] or 0), clock[4], clock[5]
    if hours > (12 if half else 23) or minutes > 59 or seconds >= 61:
        return None
    if half:
        hours = hours % 12 + (12 if half == "PM" else 0)
    offset = parse_zone(zone).utcoffset(None) if zone else None
    return 3600 * hours + 60 * minutes + seconds - (offset.total_seconds() if offset else 0)


@cache
def _days(text: str) -> dict[str, float]:
    forms = [("any", form) for form in _DATE_FORMS]
    if parts := _EITHER_ORDER.fullmatch(text):
        text, year = " ".join(parts.groups()), "%Y" if len(parts[3]) == 4 else "%y"
        forms = [("day first", f"%d %m {year}"), ("month first", f"%m %d {year}")]
    elif re.search("[A-Z]", text):
        text = " ".join(re.findall(r"[A-Z]+|\d+", text))
    days = {}
    for order, form in forms:
        with suppress(ValueError):
            days[order] = datetime.strptime(text, form).replace(tzinfo=UTC).timestamp()
    return days
