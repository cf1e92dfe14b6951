"""What `listen` reports. A slow or broken reader of the log must never hold up an acknowledgement."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import astuple

from wsctl.inbox.backlog import Outcome

_MAX_BACKLOG = 50_000
_MAX_DETAIL = 200  # it may quote what a stranger sent
_ROUTINE = {"accepted", "duplicate", "test", "audit_only"}


class Line(Struct, omit_defaults=True, gc=False):
    time: datetime
    level: str
    profile: str | None = None
    status: int | None = None
    outcome: str | None = None
    """An event's state, `duplicate`, or why the request was refused."""
    type: str | None = None
    event_id: str | None = None
    message: str | None = None
    transfer_id: str | None = None
    amount: str | None = None
    asset: str | None = None
    url: str | None = None


class Log:
    def __init__(self, show: Callable[[list[Line]], None], hide: Callable[[Iterable[str]], None]) -> None:
        self.hide = hide
        self.requests = Counter[tuple[str, int, str]]()
        self.forwards = Counter[tuple[str, str]]()
        self.dropped = 0
        self._show = show
        self._conditions: dict[tuple[str | None, str], str | None] = {}
        self._lines: deque[Line] = deque()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def outcomes(self, profile: str, status: int, outcomes: Sequence[Outcome]) -> None:
        self.requests.update([(profile, status, one.outcome) for one in outcomes])
        self._add(*(_line(profile, status, one) for one in outcomes))

    def refusal(self, profile: str, status: int, cause: str, detail: str) -> None:
        self.requests[profile, status, cause] += 1
        self._add(Line(datetime.now(UTC), "warning", profile or None, status, cause, message=detail[:_MAX_DETAIL]))

    def info(self, profile: str | None, message: str, url: str | None = None) -> None:
        self._add(Line(datetime.now(UTC), "info", profile, message=message, url=url))

    def problem(self, profile: str | None, message: str, level: str = "error") -> None:
        self._add(Line(datetime.now(UTC), level, profile, message=message))

    def condition(self, profile: str | None, activity: str, problem: str | None) -> None:
        """Says once that something fails, and once that it works again."""
        if self._conditions.get((profile, activity)) != problem:
            self._conditions[profile, activity] = problem
            if problem:
                self.problem(profile, f"{activity} fails: {problem}")
            else:
                self.info(profile, f"{activity} works again.")

    def close(self) -> bool:
        """False if the log's reader has stalled."""
        self._closed.set()
        self._thread.join(2)
        return not self._thread.is_alive()

    def _add(self, *lines: Line) -> None:
        if len(self._lines) < _MAX_BACKLOG:
            self._lines.extend(lines)
        else:
            self.dropped += len(lines)

    def _write(self) -> None:
        closed = False
        while not closed:
            closed = self._closed.wait(0.05)
            if lines := [self._lines.popleft() for _ in range(len(self._lines))]:
                with suppress(OSError, SystemExit):  # a full disk, or a closed pipe
                    self._show(lines)


def _line(profile: str, status: int, outcome: Outcome) -> Line:
    at, state, *about_the_event = astuple(outcome)
    level = "info" if state in _ROUTINE else "warning"
    return Line(datetime.fromtimestamp(at, UTC), level, profile, status, state, *about_the_event)
