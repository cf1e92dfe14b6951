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
    """`columns` names the fields. One that ends in `?` is left out when the terminal is too narrow for it,
    and a last one that ends in `~` is prose that wraps. The first rows set the widths."""

    def __init__(self, columns: str, first: Sequence[Any], terminal_width: int | None, colour: bool) -> None:
        specs = columns.split()
        widths = {
            spec: min(_WIDEST_PADDED, max(_width(text) for text in [spec.rstrip("?~"), *_column(spec, first)]))
            for spec in specs
        }
        prose = specs[-1] if specs[-1].endswith("~") and terminal_width else None
        if prose:
            widths[prose] = min(widths[prose], _NARROWEST_PROSE)
        for spec in reversed(specs):
            if terminal_width and spec.endswith("?") and _span(widths) > terminal_width:
                del widths[spec]
        self._names = [spec.rstrip("?~") for spec in widths]
        self._widths = list(widths.values())
        self._template = _GAP.join([*(f"%-{width}s" for width in self._widths[:-1]), "%s"])
        self._indent = _span(widths) - self._widths[-1]
        self._room = terminal_width - self._indent if terminal_width and prose else None
        self._prose_below = bool(terminal_width and prose and _span(widths) > terminal_width)
        self._terminal_width = terminal_width or 0
        self._colour = colour

    def header(self) -> str:
        names = [name.upper() for name in self._names]
        line = self._join([*names[:-1], ""] if self._prose_below else names)
        return (paint(line, "1") if self._colour else line) + "\n"

    def row(self, record: Any) -> str:
        cells = [cell(getattr(record, name)) for name in self._names]
        if self._prose_below:
            below = [] if cells[-1] == "-" else wrap(cells[-1], self._terminal_width - 4)
            return "\n    ".join([self._join([*cells[:-1], ""]), *below]) + "\n"
        if self._room and len(cells[-1]) > self._room:
            cells[-1] = ("\n" + " " * self._indent).join(wrap(cells[-1], self._room))
        return self._join(cells) + "\n"

    def _join(self, cells: list[str]) -> str:
        if not self._colour and (line := self._template % tuple(cells)).isascii():
            return line.rstrip()
        padded = [text + " " * (width - _width(text)) for text, width in zip(cells, self._widths, strict=True)]
        padded[-1] = cells[-1]
        return _GAP.join(map(paint, padded) if self._colour else padded).rstrip()


def _column(spec: str, records: Sequence[Any]) -> list[str]:
    return [cell(getattr(record, spec.rstrip("?~"))) for record in records]


def _span(widths: dict[str, int]) -> int:
    return sum(widths.values()) + len(_GAP) * (len(widths) - 1)
