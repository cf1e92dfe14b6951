"""The child process of a Writer."""

import gc
import pickle
import signal
import sys
from contextlib import suppress
from io import BufferedReader
from typing import BinaryIO, cast

HEADER = 8
"""Each frame starts with its length, so that the parent never blocks on half of one."""


def _serve(requests: BufferedReader, answers: BinaryIO) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent decides when the work is done
        signal.signal(number, signal.SIG_IGN)
    gc.set_threshold(1_000_000)
    connect, db = pickle.load(requests), None
    while requests.peek(1):
        function, args, kwargs = pickle.load(requests)
        try:
            db = db or connect()
            answer = pickle.dumps((function(db, *args, **kwargs), None))
        except Exception as error:
            answer = pickle.dumps((None, error))
        answers.write(len(answer).to_bytes(HEADER) + answer)
        answers.flush()
    if db:
        db.close()


if __name__ == "__main__":
    with suppress(EOFError, OSError, pickle.UnpicklingError), open(sys.stdout.fileno(), "wb", closefd=False) as out:
        _serve(cast(BufferedReader, sys.stdin.buffer), out)
