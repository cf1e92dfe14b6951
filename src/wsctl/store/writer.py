"""A second process for the database's share of the work, so that it runs beside Python's and not in turns with it."""

import gc
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, TypeVar

from wsctl.errors import StoreUnavailable
from wsctl.store.database import Database

P = ParamSpec("P")
T = TypeVar("T")


class Writer:
    """Runs functions on a connection of its own, one at a time. The process starts when it is needed, and
    ends with its pipe, so it cannot outlive a parent that is killed."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, function: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return self.start(function, *args, **kwargs)()

    def start(
        self, function: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], T]:
        """Returns what waits for the result. Call that before starting anything else."""
        if self._process is None:
            command = [sys.executable, "-P", "-m", __name__]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            self._send(self._db.opener())
        self._send((function, args, kwargs))
        return self._receive

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError, subprocess.TimeoutExpired):
                process.communicate(timeout=5)
            process.kill()

    def _send(self, message: object) -> None:
        assert self._process and self._process.stdin
        with suppress(OSError):  # `_receive` reports a process that has died
            pickle.dump(message, self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()

    def _receive(self) -> Any:
        assert self._process and self._process.stdout
        try:
            result, error = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            self.close()
            raise StoreUnavailable("The process that writes to the store has died.") from None
        if error:
            raise error
        return result


def _serve() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent decides when the work is done
        signal.signal(number, signal.SIG_IGN)
    gc.set_threshold(100_000)
    requests, answers = sys.stdin.buffer, open(sys.stdout.fileno(), "wb", closefd=False)  # noqa: SIM115
    connect, db = pickle.load(requests), None
    while True:
        function, args, kwargs = pickle.load(requests)
        try:
            db = db or connect()
            outcome = function(db, *args, **kwargs), None
        except Exception as error:
            outcome = None, error  # type: ignore[assignment]
        pickle.dump(outcome, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        _serve()
