"""The child process of a Writer."""

import gc
import pickle
import signal
import sys
from contextlib import suppress
from functools import partial
from io import BufferedReader
from threading import Lock
from typing import BinaryIO, cast

HEADER = 8
"""Each frame starts with its length, so that the parent never blocks on half of one."""
_HAS_RUN = bytes(HEADER)
"""An empty frame says that a function has run. Its answer follows when its commits are on disk."""


class _Parent:
    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe, self._lock = pipe, Lock()
        self.unreported = 0
        """How many functions have run since the last frame."""

    def answer(self, data: bytes, failure: Exception | None) -> None:
        data = pickle.dumps((None, failure)) if failure else data
        self.send(len(data).to_bytes(HEADER) + data)

    def send(self, frame: bytes = b"") -> None:
        with self._lock:
            self._pipe.write(_HAS_RUN * self.unreported + frame)
            self._pipe.flush()
            self.unreported = 0

    def note_run(self) -> None:
        with self._lock:
            self.unreported += 1


def _serve(requests: BufferedReader, parent: _Parent) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent decides when the work is done
        signal.signal(number, signal.SIG_IGN)
    gc.set_threshold(100_000)
    (connect, defers_syncs), db = pickle.load(requests), None
    while requests.peek(1):
        function, args, kwargs = pickle.load(requests)
        try:
            db = db or connect()
            if defers_syncs:
                db.defer_syncs()
            answer = pickle.dumps((function(db, *args, **kwargs), None))
        except Exception as error:
            answer = pickle.dumps((None, error))
        parent.note_run()
        if db:
            db.when_durable(partial(parent.answer, answer))
        else:
            parent.answer(answer, None)
        parent.send()
    if db:
        db.close()  # waits for the answers whose syncs are under way


if __name__ == "__main__":
    with suppress(EOFError, OSError, pickle.UnpicklingError), open(sys.stdout.fileno(), "wb", closefd=False) as out:
        _serve(cast(BufferedReader, sys.stdin.buffer), _Parent(out))
