"""Amounts and dates as people write them. An ambiguous cell follows the rest of its column, or is an error."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from wsctl.errors import InputError
from wsctl.providers.amounts import trim
from wsctl.sheets import SheetRow

_DAY, _EPOCH = 86400, datetime(1970, 1, 1)
_is_plain = re.compile(r"(?![1-9]\d{0,2}\.\d{3}\Z)(0|[1-9]\d{0,77})(\.\d{1,78})?", re.ASCII).fullmatch
"""The fast path. It leaves out numbers such as 1.234, where the point may separate thousands."""
_UNIT = re.compile(r"\A(\$|USD[TC]?)\s*|\s*(\$|USD[TC]?)\Z", re.IGNORECASE)
_NUMBER = {
    mark: re.compile(rf"([+-]?)([1-9]\d{{0,2}}(?:[{other}'’\s]\d{{3}}){{1,25}}|\d{{1,78}})(?:[{mark}](\d{{1,78}}))?")
    for mark, other in (".,", ",.")
}
_CLOCK = re.compile(r"[\sT,]+(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([AP]M)?\s*(?:Z|UTC|GMT)?([+-]\d\d:?\d\d)?\Z")
_DATE_FORMS: tuple[str, ...] = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y")
_DATE_FORMS += tuple(f"{form} {year}" for form in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%Y", "%y"))
_EITHER_ORDER = re.compile(r"(\d\d?)[/-](\d\d?)[/-](\d{4}|\d\d)")

Readings = dict[str, str] | dict[str, float]
"""A cell's value under each convention that fits it: a decimal mark, or an order of day and month."""


class Cells:
    def __init__(self, path: Path, read_again: Callable[[], Iterable[SheetRow]]) -> None:
        self._path, self._read_again = path, read_again
        self._conventions: dict[object, set[str]] = {}

    def amount(self, row: SheetRow, name: str) -> str:
        """A plain decimal without trailing zeros."""
        if _is_plain(text := row.cells[name]):
            return trim(text)
        if not (readings := _amounts(text)):
            raise self.error(row, name, "is not an amount such as 1234.5")
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        marks = self._conventions_in(_amounts, name)
        if not marks and "," not in text and row.delimiter == ",":
            marks = {"."}
        if len(marks) != 1:
            raise self.error(row, name, f"may be {' or '.join(readings.values())}", "Write it without separators.")
        return readings[min(marks)]

    def time(self, row: SheetRow, name: str, *, end_of_day: bool = False) -> float | None:
        """Without a zone it is UTC. A date alone is the start of that day, or its end."""
        if not (text := row.cells.get(name)):
            return None
        if len(text) > len("2026-10-17") and (moment := _iso_time(text)) is not None:
            return moment
        if not (readings := _times(text)):
            raise self.error(row, name, "is not a date such as 2026-10-17 04:00")
        moments = set(readings.values())
        if len(moments) > 1:
            orders = self._conventions_in(_times, "created_at", "expires_at")
            moments = {readings[order] for order in orders if order in readings}
        if len(moments) != 1:
            raise self.error(row, name, "may have the day or the month first", "Write dates as 2026-10-17.")
        to_end = end_of_day and ":" not in text and not re.fullmatch(r"\d{10,}|\d+\.\d+", text)
        return moments.pop() + (_DAY if to_end else 0)

    def error(self, row: SheetRow, name: str, problem: str, hint: str | None = None) -> InputError:
        message = f"{self._path}: line {row.line}: the {name} {row.cells[name]!r:.80} {problem}."
        return InputError(message, hint, code="bad_cell")

    def _conventions_in(self, read: Callable[[str], Readings], *names: str) -> set[str]:
        """The conventions that the columns' unambiguous cells use. This takes a second pass, so a pipe has none."""
        if names not in self._conventions:
            rows = self._read_again() if self._path.is_file() else ()
            readings = (read(row.cells.get(name, "")) for row in rows for name in names)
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
        return {"any": round((float(text) - 25569) * _DAY)}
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
    offset = int(f"{zone[0]}1") * (3600 * int(zone[1:3]) + 60 * int(zone[-2:])) if zone else 0
    return 3600 * hours + 60 * minutes + seconds - offset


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
