"""Gathering the rows of `smoke`, `reconcile` and `status`, showing them, and the exit status that they come to."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from wsctl.cli.context import Cli
from wsctl.cli.selection import SelectedProfiles
from wsctl.errors import Error
from wsctl.files import write_private
from wsctl.suggestions import is_command, with_selectors

if TYPE_CHECKING:
    from wsctl.check_rows import Check
    from wsctl.profile.profile import Profile

Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the rows as JUnit XML.")]
Strict = Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning too.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Also list the checks that passed, one a row.")]
_ROW_FOR_ERROR = {"store_unavailable": "store", "balance_unknown": "balance command"}


class Report:
    def __init__(self, cli: Cli, verbose: bool, steps: Sequence[str] = ()) -> None:
        """The checks named in `steps` are shown first, in that order, each on its own row even if it passed."""
        self._cli, self._verbose, self._steps = cli, verbose, steps
        self._selected: SelectedProfiles | None = None
        self.start_over(None)

    def start_over(self, heading: str | None) -> None:
        self._rows: list[Check] = []
        self._asked_for: set[str] = set()
        self._heading = heading
        self.error: Error | None = None
        self.cut_short: set[str | None] = set()
        """The profiles whose checks an error has ended."""

    def add(self, checks: Iterable[Check], asked_for: bool = False) -> None:
        """A check that the user `asked_for` is shown even if it was skipped."""
        rows = [*self._guarded(checks, None)]
        self._rows += rows
        self._asked_for.update(row.check for row in rows if asked_for)

    def add_each(self, all_profiles: bool, checks: Callable[[Profile], Iterable[Check]]) -> list[Profile]:
        """Returns the profiles that could be opened."""
        try:
            if self._selected:
                self._selected.open_the_rest(self._cli)
            selected = self._selected = self._selected or SelectedProfiles(self._cli, all_profiles)
        except Error as error:
            self._rows.append(self._row_for(error, None))
            return []
        self._rows += [self._row_for(error, name) for name, error in selected.failures.items()]
        self._rows += selected.side_by_side(lambda profile: self._guarded(checks(profile), profile))
        return selected.profiles

    def split(self, strict: bool) -> tuple[list[Check], list[Check]]:
        """The rows that fail, most urgent first, and the others."""
        from wsctl.checks.ranking import rank

        rows = sorted(self._rows, key=rank)
        count = sum(row.status in _failing(strict) for row in rows)
        return rows[:count], rows[count:]

    def finish(self, strict: bool, junit: Path | None) -> NoReturn:
        from wsctl.checks import report

        failing = _failing(strict)
        self.show()
        if junit:
            junit.parent.mkdir(parents=True, exist_ok=True)
            write_private(junit, self._cli.out.redact(report.junit(self._cli.command_path, self._rows, failing)))
            junit.chmod(0o644)  # a CI runner may read it as another user
        if self.error:
            raise self.error
        raise typer.Exit(any(row.status in failing for row in self._rows))

    def show(self, redraw: bool = False) -> None:
        from wsctl.check_rows import Check
        from wsctl.cli.table import paint

        out, problems = self._cli.out, self.split(strict=True)
        steps = [row for row in self._rows if row.check in self._steps]
        steps.sort(key=lambda row: (row.profile or "", self._steps.index(row.check)))
        rows = [row for some in problems for row in some if row.check not in self._steps]
        if out.format != "table":
            out.rows(Check, steps + rows, "check status detail")
            return
        lines = [paint(self._heading, "1") if out.colour else self._heading, ""] if self._heading else []
        rows = steps + (rows if self._verbose else _condensed(rows, self._asked_for))
        names = [
            " ".join(filter(None, (row.profile if self._is_several else None, row.check))) or "checked" for row in rows
        ]
        width = min(22, max(map(len, names), default=0))
        for name, row in zip(names, rows, strict=True):
            lines += self._lines(name, row, width)
        if redraw and sys.stdout.isatty():
            out.write("\x1b[H\x1b[2J")
            del lines[shutil.get_terminal_size().lines - 1 :]  # the problems are at the top
        out.write("\n".join(lines) + "\n")

    @property
    def _is_several(self) -> bool:
        return bool(self._selected and self._selected.is_several)

    def _guarded(self, checks: Iterable[Check], profile: Profile | None) -> Iterator[Check]:
        name = profile.name if profile else None
        try:
            for check in checks:
                check.profile = name
                if check.fix == "wsctl listen" and self._selected and self._is_several:
                    check.fix += f" {self._selected.selector}"  # one port serves them all
                elif profile and check.fix:
                    check.fix = with_selectors(check.fix, profile.selector)
                yield check
        except Error as error:
            yield self._row_for(error, name)

    def _row_for(self, error: Error, profile: str | None) -> Check:
        """An error that ends a run becomes a failing row too, so that no report of it is green."""
        from wsctl.check_rows import Check

        if error.exit_status == 2 and error.code not in _ROW_FOR_ERROR and not self._is_several:
            raise error
        self.error = self.error or error
        self.cut_short.add(profile)
        name = "credentials" if error.exit_status == 4 else _ROW_FOR_ERROR.get(error.code, "provider")
        return Check(name, "fail", error.message, error.hint, profile=profile)

    def _lines(self, name: str, row: Check, width: int) -> list[str]:
        from wsctl.cli.table import paint, shortened, wrap
        from wsctl.redaction import inert

        out, name, indent = self._cli.out, inert(name), " " * (width + 8)
        room = (out.width or 80) - len(indent)
        label = f"{paint(row.status) if out.colour else row.status}  {name:{width}}  "
        detail = wrap(shortened(inert(row.detail)), room)
        lines = [label.rstrip(), indent + detail[0]] if len(name) > width else [label + detail[0]]
        lines += [indent + line for line in detail[1:]]
        if row.fix and is_command(row.fix):  # on one line, to be copied
            fix = f"$ {inert(row.fix)}"
            lines.append((indent if len(fix) <= room else " " * 6) + (paint(fix, "36") if out.colour else fix))
        elif row.fix:
            lines += [indent + line for line in wrap(f"Fix: {inert(row.fix)}", room)]
        return lines


def _failing(strict: bool) -> tuple[str, ...]:
    return ("fail", "warn") if strict else ("fail",)


def _condensed(rows: list[Check], asked_for: set[str]) -> list[Check]:
    """The rows to show without --verbose: the problems, the skipped checks that have a fix or findings or were asked
    for, and one row for all that passed in each profile.
    """
    from wsctl.check_rows import Check
    from wsctl.grouping import grouped

    passed = grouped((row for row in rows if row.status == "pass"), lambda row: row.profile)
    return [
        *(row for row in rows if row.status in _failing(True)),
        *(row for row in rows if row.status == "skip" and (row.fix or row.items or row.check in asked_for)),
        *(Check("", "pass", "; ".join(row.check for row in some), profile=name) for name, some in passed.items()),
    ]
