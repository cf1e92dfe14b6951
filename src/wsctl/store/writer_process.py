"""The far end of a Writer."""

import gc
import pickle
import signal
import sys
from contextlib import suppress
from typing import Any, BinaryIO

HEADER = 8


def frame(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(data).to_bytes(HEADER) + data


def _read(stream: BinaryIO) -> Any:
    return pickle.loads(stream.read(int.from_bytes(stream.read(HEADER))))


def _serve(requests: BinaryIO, answers: BinaryIO) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent decides when the work is done
        signal.signal(number, signal.SIG_IGN)
    gc.set_threshold(100_000)
    connect, db = _read(requests), None
    while True:
        function, args, kwargs = _read(requests)
        try:
            db = db or connect()
            answer = frame((function(db, *args, **kwargs), None))
        except Exception as error:
            answer = frame((None, error))
        answers.write(answer)
        answers.flush()


if __name__ == "__main__":
    with suppress(EOFError, OSError, pickle.UnpicklingError), open(sys.stdout.fileno(), "wb", closefd=False) as out:
        _serve(sys.stdin.buffer, out)
