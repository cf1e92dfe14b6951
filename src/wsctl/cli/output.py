"""All writing to stdout and stderr: formats, redaction, prompts and progress."""

import csv
import io
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, TextIO

from msgspec import Struct, structs

from wsctl import jsontext
from wsctl.batches import batched
from wsctl.cli.table import Derived, Table, cell, paint, wrap
from wsctl.errors import Error, UsageError
from wsctl.redaction import Redactor, inert, inert_json
from wsctl.suggestions import with_selectors

_CHUNK = 500
_FORMULA = re.compile(r"\s*[=+@-](?!\d+(\.\d+)?$)|[\t\r]")


def _colourful(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


class Output:
    def __init__(self, format: str) -> None:
        self.format = format
        self.redact = Redactor()
        self.colour = _colourful(sys.stdout)
        self.selector = ""
        """What a suggested command needs in order to act on the same account, such as `-p NAME`."""

    @property
    def width(self) -> int | None:
        return shutil.get_terminal_size().columns if sys.stdout.isatty() else None

    def rows(
        self,
        kind: type[Struct],
        records: Iterable[Any],
        columns: str,
        *,
        limit: int | None = None,
        empty: str | None = "Nothing found.",
        derived: Derived | None = None,
    ) -> int:
        """Stream a list, and return its length. `columns` and `derived` are for `Table`."""
        source = iter(records)
        chunks = batched(islice(source, limit), _CHUNK)
        first = next(chunks, [])
        opening, render, closing = self._layout(
            kind, first, lambda: Table(columns, first, self.width, self.colour, derived or {})
        )
        count = 0
        for chunk in chain([first], chunks):
            self.write(("" if count else opening) + render(chunk, not count))
            count += len(chunk)
        self.write(closing)
        if not count and empty and self.format == "table":
            self.note(empty)
        if limit is not None and next(source, None) is not None:
            self.note(f"Stopped at --limit {limit}. There are more.")
        return count

    def record(self, record: Struct | Mapping[str, Any], *, omit: Sequence[str] = ("raw",)) -> None:
        """Print one object. A table leaves out the fields in `omit`, and on a terminal the empty ones."""
        fields = structs.asdict(record) if isinstance(record, Struct) else record
        if self.format in ("json", "jsonl"):
            self.document(fields)
        elif self.format == "csv":
            self.write(self._csv([list(fields), list(fields.values())]))
        else:
            shown = {inert(name): cell(value) for name, value in fields.items() if name not in omit}
            shown = {name: text for name, text in shown.items() if text != "-" or not self.width}
            width = max(map(len, shown), default=0)
            for name, text in shown.items():
                self.write(f"{name:{width}}  {paint(text) if self.colour else text}\n")

    def done(self, record: Struct | Mapping[str, Any], sentence: str, dry_run: bool = False) -> None:
        """Report a change: as a sentence that starts with a verb in the past tense, or to programs as the record."""
        if self.format != "table":
            self.record(record)
        else:
            self.write(inert(f"Would have {sentence[0].lower()}{sentence[1:]}" if dry_run else sentence) + "\n")

    def document(self, value: object) -> None:
        """Print any JSON value."""
        self.write(json_lines([value]) if self.format == "jsonl" else inert_json(jsontext.pretty(value)) + "\n")

    def write(self, text: str) -> None:
        self.write_exact(self.redact(text))

    def write_exact(self, text: str) -> None:
        """Writes without masking secrets: for signed bodies, which must not change, and for `keys export`."""
        try:
            sys.stdout.write(text)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)  # as a shell reports SIGPIPE: silent, and never mistaken for a verdict

    def note(self, text: str, label: str = "", colour: str | None = None) -> None:
        lines = [label + inert(self.redact(with_selectors(text, self.selector)))]
        if sys.stderr.isatty():
            lines = wrap(lines[0], shutil.get_terminal_size().columns - 1)
        if label and _colourful(sys.stderr):
            lines[0] = paint(label, colour) + lines[0][len(label) :]
        sys.stderr.write("\n".join(lines) + "\n")

    def warn(self, text: str) -> None:
        self.note(text, "warning: ", "33")

    def error(self, error: Error) -> None:
        fields = {name: getattr(error, name) for name in ("code", "message", "hint", "request_id")}
        if self.format in ("json", "jsonl"):
            fields["hint"] = error.hint and with_selectors(error.hint, self.selector)
            fields["message"] = "\n".join([error.message, *error.items])
            sys.stderr.write(self.redact(json_lines([{"error": _encodable(fields)}])))
            return
        tags = [error.code] if error.exit_status > 2 else []
        tags += [f"request {error.request_id}"] if error.request_id else []
        self.note(error.message + (f" [{', '.join(tags)}]" if tags else ""), "error: ", "31")
        for item in error.items:
            self.note(item, "  ")
        if error.hint:
            self.note(error.hint, "hint: ", "36")

    def confirm(self, question: str, yes: bool) -> None:
        if yes:
            return
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            raise UsageError(
                f"{question} This needs a yes, and there is no terminal to ask on.",
                "Pass --yes.",
                code="confirmation_required",
            )
        sys.stderr.write(f"{inert(question)} [y/N] ")
        sys.stderr.flush()
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise UsageError("Cancelled. Nothing was changed.", code="cancelled")

    @contextmanager
    def progress(self, label: str, total: int | None) -> Iterator[Callable[[int], None]]:
        """Yields a function that counts steps done. The bar appears only on a terminal."""
        if not sys.stderr.isatty():
            yield lambda steps: None
            return
        from rich import progress
        from rich.console import Console

        columns = (label, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
        console = Console(stderr=True, markup=False, highlight=False)
        with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=total)
            yield lambda steps: bar.advance(task, steps)

    def _layout(
        self, kind: type[Struct], first: list[Any], make_table: Callable[[], Table]
    ) -> tuple[str, Callable[[list[Any], bool], str], str]:
        """What opens the list, how a chunk is written (told if it is the first), and what closes it."""
        if self.format == "jsonl":
            return "", lambda chunk, _: json_lines(chunk), ""
        if self.format == "json":
            return "[", _json_items, "\n]\n" if first else "]\n"
        if self.format == "csv":
            return (
                self._csv([kind.__struct_fields__]),
                lambda chunk, _: self._csv(map(structs.astuple, chunk)),
                "",
            )
        if not first:
            return "", lambda chunk, _: "", ""
        table = make_table()
        return table.header(), lambda chunk, _: "".join(map(table.row, chunk)), ""

    def _csv(self, rows: Iterable[Sequence[Any]]) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([self._csv_cell(value) for value in row] for row in rows)
        return text.getvalue()

    def _csv_cell(self, value: Any) -> str:
        if value is None:
            return ""
        if not isinstance(value, str):
            return inert(self.redact(jsontext.encode(value).decode()))
        return "'" + inert(value) if _FORMULA.match(value) else inert(value)


def json_lines(records: Iterable[Any]) -> str:
    return inert_json(b"".join([jsontext.encode(record) + b"\n" for record in records]).decode())


def _json_items(records: list[Any], first: bool) -> str:
    items = b",\n".join(map(jsontext.encode, records)).decode()
    return ("\n" if first else ",\n") + inert_json(items) if records else ""


def _encodable(fields: Mapping[str, str | None]) -> dict[str, str | None]:
    """An error may quote a file name that is not Unicode."""
    return {name: text and text.encode(errors="replace").decode() for name, text in fields.items()}
