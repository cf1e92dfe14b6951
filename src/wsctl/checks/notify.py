"""Telling a person when rows begin or cease to fail, through a command of the operator's."""

import subprocess
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from html import escape

from msgspec import Struct

from wsctl import jsontext
from wsctl.check_rows import Check
from wsctl.processes import kill_group
from wsctl.redaction import inert

_TIMEOUT = 20
_MOST_LINES = 20
_Problem = tuple[str | None, str, str | None]


class Notice(Struct):
    text: str
    """The rows as a message for people. It is named and escaped to suit the `text` field of a chat's webhook."""
    failing: list[Check]
    recovered: list[Check]
    """Each as it was when it last failed."""


class Notifier:
    def __init__(self, command: str, redact: Callable[[str], str]) -> None:
        self._command, self._redact = command, redact
        self._told: dict[_Problem, Check] = {}

    def tell(self, failing: Sequence[Check], others: Sequence[Check], cut_short: Collection[str | None]) -> str | None:
        """Run the command if any row has begun or ceased to fail. Returns why the command failed, if it did, and the
        next call then reports the same changes again.

        `cut_short` names the profiles whose checks ended early. Their missing rows do not count as recovered.
        """
        now = {(row.profile, row.check, row.cause): row for row in failing}
        checked = {(row.profile, row.check) for row in (*failing, *others)}
        unchecked = {key for key in self._told if key[:2] not in checked and {key[0], None} & {*cut_short}}
        began = [row for key, row in now.items() if key not in self._told or _has_grown(row, self._told[key])]
        ceased = [row for key, row in self._told.items() if key not in now and key not in unchecked]
        if (began or ceased) and (problem := self._run(Notice(_text(began, ceased), began, ceased))):
            return problem
        self._told = {key: self._told[key] for key in unchecked} | now
        return None

    def _run(self, notice: Notice) -> str | None:
        """No message repeats the command, since it may hold the chat's token."""
        data = self._redact(jsontext.encode(notice).decode()).encode() + b"\n"
        quiet = subprocess.DEVNULL  # its own errors still reach stderr
        with subprocess.Popen(
            self._command, shell=True, stdin=subprocess.PIPE, stdout=quiet, start_new_session=True
        ) as shell:
            try:
                with suppress(subprocess.TimeoutExpired):
                    shell.communicate(data, _TIMEOUT)
            finally:
                if is_stuck := shell.returncode is None:
                    kill_group(shell.pid)
        if is_stuck:
            return f"did not end within {_TIMEOUT} s"
        return f"exited with {shell.returncode}" if shell.returncode else None


def _has_grown(row: Check, before: Check) -> bool:
    """Whether a row that was already failing lists a new transfer. That is reported again, or else one hold that nobody
    has dealt with would hide all later ones with the same cause."""
    ids, earlier_ids = ({item.partition(" (")[0] for item in some.items} for some in (row, before))
    return bool(row.cause) and not ids <= earlier_ids


def _text(began: Sequence[Check], ceased: Sequence[Check]) -> str:
    def name(row: Check) -> str:
        return " ".join(filter(None, (row.profile, row.check)))

    lines = [f"FAILS {name(row)}: {row.detail}" + (f" Fix: {row.fix}" if row.fix else "") for row in began]
    lines += [f"OK again: {name(row)}" + (f" ({row.cause})" if row.cause else "") for row in ceased]
    more = [f"and {len(lines) - _MOST_LINES} more"] * (len(lines) > _MOST_LINES)
    # A chat would take <…> in a provider's text for a link or a mention.
    return escape("\n".join(map(inert, [*lines[:_MOST_LINES], *more])), quote=False)
