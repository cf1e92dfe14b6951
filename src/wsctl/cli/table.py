"""Tables that stream, fit the terminal, and never cut an id."""

import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from wsctl import clock, jsontext
from wsctl.redaction import inert
from wsctl.times import span, zoned_time

Derived = Mapping[str, Callable[[Any], object]]
_GAP = "  "
_NARROWEST_PROSE = 24
_WIDEST_PADDED = 100
_FRACTION = re.compile(r"(?<=T\d\d:\d\d:\d\d)\.\d+(?=Z$)")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}Z")
_COMMAND_OR_HASH = re.compile(r"`[^`]*`|(?<![\w:/-])((?:0x)?[0-9a-fA-F]{40,64}|T[0-9A-Za-z]{33})(?![\w/-]|:\w)")
_COLOURS = {
    **dict.fromkeys(("pass", "active", "delivered", "final", "accepted", "available", "valid"), "32"),
    **dict.fromkeys(("warn", "paused", "pending", "queued", "quarantined", "degraded", "initializing"), "33"),
    "yes: disputed": "33",
    **dict.fromkeys(("fail", "no: held", "dead", "failed", "reverted", "conflict", "unavailable", "refused"), "31"),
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


def shortened(text: str) -> str:
    """On a terminal, cuts the middle out of each hash and address that is not there to be copied.

    Those in a `command`, or inside a longer id, are there to be copied.
    """
    if not sys.stdout.isatty():
        return text
    return _COMMAND_OR_HASH.sub(lambda found: f"{found[1][:10]}…{found[1][-6:]}" if found[1] else found[0], text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def age(text: str) -> str:
    """A time as a person would say it: `5m ago`, `in 2h`, or the date once it is over a week away."""
    if not _TIME.fullmatch(text) or (moment := zoned_time(text)) is None:
        return text
    if abs(seconds := clock.now() - moment) > 7 * 86400:
        return text[:10]
    return f"{span(abs(seconds))} ago" if seconds > -1 else f"in {span(-seconds)}"


class Table:
    """`columns` names the records' fields, or functions in `derived`. On a terminal, a mark after a name matters:

    `?`  It is shown only if there is room.
    `^`  It is the first to move to a line below the row, as unmarked columns do when they do not fit.
    `~`  It is the last column, and its text wraps.

    The first rows set the widths. A column that is empty in all of them moves below too, where it takes no room.
    """

    def __init__(
        self, columns: str, first: Sequence[Any], terminal_width: int | None, colour: bool, derived: Derived
    ) -> None:
        self._terminal_width, self._colour = terminal_width or 0, colour
        self._getters = {spec: derived.get(_name(spec)) or attrgetter(_name(spec)) for spec in columns.split()}
        cells = {spec: {self._cell(record, spec) for record in first} for spec in self._getters}
        widths = {spec: min(_WIDEST_PADDED, max(map(_width, [_name(spec), *texts]))) for spec, texts in cells.items()}
        self._shown = [*widths]
        if terminal_width:
            needs = {spec: _narrowest(spec, widths[spec], texts) for spec, texts in cells.items() if texts != {"-"}}
            self._shown = _fitting(needs, terminal_width)
        self._below = [spec for spec in widths if spec not in self._shown and not spec.endswith("?")]
        self._widths = [widths[spec] for spec in self._shown]
        self._template = _GAP.join([*(f"%-{width}s" for width in self._widths[:-1]), "%s"])
        self._indent = _span(self._widths) - self._widths[-1]
        self._wraps = bool(terminal_width) and self._shown[-1].endswith("~")

    def header(self) -> str:
        line = self._join([_name(spec).upper() for spec in self._shown])
        return (paint(line, "1") if self._colour else line) + "\n"

    def row(self, record: Any) -> str:
        cells = [self._cell(record, spec) for spec in self._shown]
        if self._wraps:
            cells[-1] = ("\n" + " " * self._indent).join(wrap(cells[-1], self._terminal_width - self._indent))
        if self._below:
            return "\n    ".join([self._join(cells), *self._lines_below(record)]) + "\n"
        return self._join(cells) + "\n"

    def _cell(self, record: Any, spec: str) -> str:
        text = cell(self._getters[spec](record))
        return age(shortened(text) if spec.endswith("~") else text) if self._terminal_width else text

    def _lines_below(self, record: Any) -> list[str]:
        texts = {_name(spec): self._cell(record, spec) for spec in self._below}
        fields, room = [f"{name}: {text}" for name, text in texts.items() if text != "-"], self._terminal_width - 4
        if fields and len(line := _GAP.join(fields)) <= room:
            return [line]
        return [line for field in fields for line in wrap(field, room)]

    def _join(self, cells: list[str]) -> str:
        if not self._colour and (line := self._template % tuple(cells)).isascii():
            return line.rstrip()
        padded = [text + " " * (width - _width(text)) for text, width in zip(cells, self._widths, strict=True)]
        padded[-1] = cells[-1]
        return _GAP.join(map(paint, padded) if self._colour else padded).rstrip()


def _name(spec: str) -> str:
    return spec.rstrip("?^~")


def _narrowest(spec: str, width: int, texts: Iterable[str]) -> int:
    """Text that wraps still needs room for its longest word, which may be a hash."""
    if not spec.endswith("~"):
        return width
    return min(width, max([_NARROWEST_PROSE, *(_width(word) for text in texts for word in text.split())]))


def _fitting(needs: dict[str, int], room: int) -> list[str]:
    """Unmarked columns get the room first, and if one does not fit, no optional column is shown in its place."""
    chosen, left_out = list[str](), False
    for spec in sorted(needs, key=lambda spec: "^~?".find(spec[-1])):
        if left_out and spec.endswith("?"):
            break
        if not chosen or _span([needs[name] for name in (*chosen, spec)]) <= room:
            chosen.append(spec)
        elif spec == _name(spec):
            left_out = True
    return [spec for spec in needs if spec in chosen]


def _span(widths: list[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)
