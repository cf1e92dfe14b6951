"""Reading the Date and Retry-After headers."""

import re
from datetime import UTC
from email.utils import parsedate_to_datetime

from wsctl import clock


def http_date(text: str | None) -> float | None:
    try:
        moment = parsedate_to_datetime(text or "")
        # The oldest of HTTP's three date formats names no zone, and is UTC like the others.
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def retry_after(text: str | None) -> float | None:
    """How many seconds a Retry-After header asks to wait. It holds either seconds or a date."""
    text = (text or "").strip()
    if re.fullmatch(r"[0-9]{1,9}", text):
        return float(text)
    date = http_date(text)
    return None if date is None else max(0.0, date - clock.now())
