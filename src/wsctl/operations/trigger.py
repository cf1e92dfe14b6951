"""Editing made-up events."""

import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from wsctl import jsontext
from wsctl.errors import UsageError
from wsctl.providers.fixtures import Payload


def checked_amount(amount: str) -> str:
    if not re.fullmatch(r"(0|[1-9][0-9]{0,39})(\.[0-9]{1,6})?", amount):
        raise UsageError("--amount is a decimal such as 12.5, with at most 6 places.")
    return amount


def edited(events: list[Payload], changes: Mapping[str, str]) -> list[Payload]:
    """Set each dotted path in every event that has its parent. Text stays text; other values are JSON."""
    events = [deepcopy(event) for event in events]  # stages share nested objects
    for path, text in changes.items():
        *parents, name = path.split(".")
        holders = [holder for event in events if isinstance(holder := jsontext.pick(event, ".".join(parents)), dict)]
        if not holders:
            raise UsageError(
                f"No event has an object at {'.'.join(parents)!r}.", "Run it without --to to see the fields."
            )
        # A reversal has few of a deposit's fields, and gains none that its siblings have.
        for holder in [holder for holder in holders if name in holder] or holders:
            holder[name] = _value(text, holder.get(name))
    return events


def _value(text: str, old: Any) -> Any:
    if isinstance(old, str) and text != "null" and not text.startswith('"'):
        return text  # so that amount=5 stays a decimal string
    return jsontext.decode_or_text(text.encode())
