"""Times are Unix seconds inside wsctl, and RFC 3339 UTC outside."""

import os
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import overload

from wsctl import clock
from wsctl.errors import UsageError

ZONE_OFFSET = r"[+-](?:1[0-4]|0?\d)(?::?[0-5]\d)?"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LAST_SECOND = 253402300799  # of the year 9999


@overload
def rfc3339(moment: float) -> str: ...
@overload
def rfc3339(moment: None) -> None: ...
def rfc3339(moment: float | None) -> str | None:
    if moment is None:
        return None
    return datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")


def zoned_time(text: object) -> float | None:
    """Reads an ISO 8601 time. Returns None for anything else, and for a time without a zone."""
    try:
        moment = datetime.fromisoformat(text) if isinstance(text, str) else None
    except ValueError:
        return None
    if moment is None or moment.tzinfo is None:
        return None
    return seconds if 0 <= (seconds := moment.timestamp()) <= _LAST_SECOND else None


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `15m`, `2h`, `7d` or a bare number."""
    if text.strip().endswith("M"):
        raise ValueError(f"{text!r} could be minutes or months: write m for minutes, or d for days")
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd]?)", text.strip().lower()):
        return float(match[1]) * _UNITS.get(match[2], 1)
    raise ValueError(f"{text!r} is not a duration such as 90s, 15m, 2h or 7d")


def seconds_from_environment(name: str, default: float) -> float:
    try:
        return parse_duration(os.environ.get(name) or str(default)) or default
    except ValueError as problem:
        raise UsageError(f"{name}: {problem}.") from None


def parse_time(text: str, ages: int = -1) -> float:
    """Reads a time, a date, Unix seconds or an age. No zone means UTC.

    An age such as `2h` means two hours ago, or with `ages=1` two hours from now.
    """
    text = text.strip()
    if re.fullmatch(r"\d{9,11}(\.\d+)?", text):
        return float(text)
    if re.fullmatch(r"\d{1,5}(\.\d+)? ?[smhd]", text.lower()):
        return max(0.0, clock.now() + ages * parse_duration(text))
    for suffix in ("", "Z", "T00:00Z"):
        if (moment := zoned_time(text.upper() + suffix)) is not None:
            return moment
    raise ValueError(f"{text!r} is not a time (2026-10-17T04:00:00Z), a date (2026-10-17) or an age (2h)")


def parse_zone(text: str) -> tzinfo:
    """A zone's name, or an offset such as +08:00 or UTC+8."""
    from zoneinfo import ZoneInfo

    if found := re.fullmatch(rf"(?:utc|gmt|z)? ?({ZONE_OFFSET})?", text.strip().lower()):
        digits = re.sub(r"\D", "", found[1] or "0")
        hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
        return timezone((-1 if "-" in text else 1) * timedelta(hours=hours, minutes=minutes))
    try:
        return ZoneInfo("Asia/Shanghai" if text == "北京时间" else text.strip())
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{text!r} is not a zone such as Asia/Shanghai or +08:00") from None


def span(seconds: float) -> str:
    """A length of time in its largest sensible unit."""
    unit = next((unit for unit in "dhm" if abs(seconds) >= 2 * _UNITS[unit]), "s")
    return f"{seconds / _UNITS[unit]:.0f}{unit}"


def within(moment: float | None, since: float | None, until: float | None) -> bool:
    """`until` is excluded. A record without a time is never filtered out: it may be the one that matters."""
    return moment is None or ((since is None or moment >= since) and (until is None or moment < until))
