"""The child process of a Writer."""

import gc
import pickle
import signal
import sys
from contextlib import suppress
from typing import BinaryIO

HEADER = 8


def _frame(answer: object) -> bytes:
    """The length comes first, so that the parent never blocks on half an answer."""
    data = pickle.dumps(answer)
    return len(data).to_bytes(HEADER) + data


def _serve(requests: BinaryIO, answers: BinaryIO) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent decides when the work is done
        signal.signal(number, signal.SIG_IGN)
    gc.set_threshold(100_000)
    connect, db = pickle.load(requests), None
    while True:
        function, args, kwargs = pickle.load(requests)
        try:
            db = db or connect()
            answer = _frame((function(db, *args, **kwargs), None))
        except Exception as error:
            answer = _frame((None, error))
        answers.write(answer)
        answers.flush()


if __name__ == "__main__":
    with suppress(EOFError, OSError, pickle.UnpicklingError), open(sys.stdout.fileno(), "wb", closefd=False) as out:
        _serve(sys.stdin.buffer, out)
