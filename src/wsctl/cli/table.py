"""Tables that stream, fit the terminal, and never cut an id."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

from wsctl import jsontext
from wsctl.redaction import inert

_GAP = "  "
_NARROWEST_PROSE = 24
_WIDEST_PADDED = 100
_FRACTION = re.compile(r"(?<=T\d\d:\d\d:\d\d)\.\d+(?=Z$)")
_COLOURS = {
    **dict.fromkeys(("pass", "active", "delivered", "final", "accepted", "available", "valid"), "32"),
    **dict.fromkeys(("warn", "paused", "pending", "queued", "quarantined", "degraded", "initializing"), "33"),
    **dict.fromkeys(("fail", "dead", "failed", "reverted", "conflict", "unavailable", "refused"), "31"),
    **dict.fromkeys(("skip", "skipped", "cancelled", "stopped", "idle", "duplicate", "-"), "2"),
}


def cell(value: Any) -> str:
    if isinstance(value, str):
        return inert(_FRACTION.sub("", value) if value.endswith("Z") else value)
    if value is None or value == []:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return inert(", ".join(value))
    return inert(jsontext.encode(value).decode())


def paint(text: str, code: str | None = None) -> str:
    code = code or _COLOURS.get(text.strip())
    return f"\x1b[{code}m{text}\x1b[0m" if code else text


def wrap(text: str, width: int) -> list[str]:
    """Breaks only between words, and never inside a `command` that someone will copy."""
    text = re.sub(r"`[^`]+`", lambda match: match[0].replace(" ", "\0"), text)
    lines = textwrap.wrap(text, max(width, 10), break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines] or [""]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


class Table:
    """`columns` names the fields. One that ends in `?` is shown only if the terminal has room for it, and a last
    one that ends in `~` is prose that wraps. Others that do not fit go on a line below. The first rows set the
    widths."""

    def __init__(self, columns: str, first: Sequence[Any], terminal_width: int | None, colour: bool) -> None:
        specs = columns.split()
        widths = {spec: _natural_width(spec.rstrip("?~"), first) for spec in specs}
        shown = _fitting(widths, terminal_width) if terminal_width else specs
        self._names = [spec.rstrip("?~") for spec in shown]
        self._below = [spec for spec in specs if spec not in shown and not spec.endswith("?")]
        self._widths = [widths[spec] for spec in shown]
        self._template = _GAP.join([*(f"%-{width}s" for width in self._widths[:-1]), "%s"])
        self._indent = _span(self._widths) - self._widths[-1]
        self._terminal_width = terminal_width or 0
        self._wraps = bool(terminal_width) and shown[-1].endswith("~")
        self._colour = colour

    def header(self) -> str:
        line = self._join([name.upper() for name in self._names])
        return (paint(line, "1") if self._colour else line) + "\n"

    def row(self, record: Any) -> str:
        cells = [cell(getattr(record, name)) for name in self._names]
        if self._wraps:
            cells[-1] = ("\n" + " " * self._indent).join(wrap(cells[-1], self._terminal_width - self._indent))
        if self._below:
            return "\n    ".join([self._join(cells), *self._lines_below(record)]) + "\n"
        return self._join(cells) + "\n"

    def _lines_below(self, record: Any) -> list[str]:
        texts = {spec.rstrip("~"): cell(getattr(record, spec.rstrip("~"))) for spec in self._below}
        line = _GAP.join(f"{name}: {text}" for name, text in texts.items() if text != "-")
        return wrap(line, self._terminal_width - 4) if line else []

    def _join(self, cells: list[str]) -> str:
        if not self._colour and (line := self._template % tuple(cells)).isascii():
            return line.rstrip()
        padded = [text + " " * (width - _width(text)) for text, width in zip(cells, self._widths, strict=True)]
        padded[-1] = cells[-1]
        return _GAP.join(map(paint, padded) if self._colour else padded).rstrip()


def _natural_width(name: str, records: Sequence[Any]) -> int:
    return min(_WIDEST_PADDED, max(map(_width, [name, *(cell(getattr(record, name)) for record in records)])))


def _fitting(widths: dict[str, int], room: int) -> list[str]:
    """The required columns have the first claim on the room, and the very first is always shown."""
    needs = {spec: min(width, _NARROWEST_PROSE) if spec.endswith("~") else width for spec, width in widths.items()}
    chosen: list[str] = []
    for spec in sorted(needs, key=lambda spec: spec.endswith("?")):
        if not chosen or _span([needs[name] for name in (*chosen, spec)]) <= room:
            chosen.append(spec)
    return [spec for spec in widths if spec in chosen]


def _span(widths: list[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)
