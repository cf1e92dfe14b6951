"""Verifying a stream of captures on every core, in order and in bounded memory.

Workers only check. Whatever needs the terminal or the run's state (a provider's keys, an error, a
diagnosis) is left to this process, so the output is the same with any number of cores.
"""

from __future__ import annotations

import os
import signal
from collections import deque
from collections.abc import Iterator
from itertools import cycle
from typing import TYPE_CHECKING, Any

from msgspec import Struct, msgpack

from wsctl.errors import Error
from wsctl.offline.captures.capture import Capture
from wsctl.offline.captures.reading import BLOCK, CaptureReader, Part
from wsctl.offline.verify import Verifier, VerifyResult, check
from wsctl.providers import PROVIDERS
from wsctl.providers.signing import Request, Trust

if TYPE_CHECKING:
    from concurrent.futures import Future

_MOST_WORKERS = 16
_SLOT = BLOCK + BLOCK // 2  # a part runs on to the end of its last line
_shared: list[memoryview] = []
"""Each worker process keeps its view of the shared buffer here."""


class _Checked(Struct):
    verdicts: list[VerifyResult]
    mismatches: dict[int, tuple[Request, str | None, str | None]]
    """The request and the caveats behind each verdict that is still to be explained."""
    skipped: int


class _Workers:
    """Parts of the file reach the workers through a ring buffer in shared memory, with a slot for each part in flight.

    Sending them through the pool's pipe instead makes a large run take about a quarter longer.
    """

    def __init__(self, count: int, slots: int) -> None:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import RawArray

        ring = RawArray("B", slots * _SLOT)
        self._ring = memoryview(ring).cast("B")
        self._starts = cycle(range(0, slots * _SLOT, _SLOT))
        self.pool = ProcessPoolExecutor(count, initializer=_set_up_worker, initargs=(ring,))

    def check(self, part: Part, verifier: Verifier) -> Future[bytes | None]:
        start = next(self._starts)
        place = slice(start, start + len(part.data))
        self._ring[place] = part.data
        return self.pool.submit(_check, part.name, part.first_line, place, dict(verifier.trusts), verifier.now)


def verify_all(reader: CaptureReader, verifier: Verifier) -> Iterator[VerifyResult]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = min(cores, _MOST_WORKERS)
    slots = 2 * cores + 2
    pending: deque[tuple[Part, Future[bytes | None]]] = deque()

    def finish(leave: int) -> Iterator[VerifyResult]:
        while len(pending) > leave:
            part, future = pending.popleft()
            yield from _finished(part, future.result(), reader, verifier)

    workers = None
    try:
        for part in reader.parts():
            # A file's first part is done here: most files have no other, and it shows whose keys are needed.
            if part.first_line > 1 and cores > 1 and len(part.data) <= _SLOT:
                workers = workers or _Workers(cores, slots)
                pending.append((part, workers.check(part, verifier)))
                yield from finish(slots - 1)
            else:
                yield from finish(0)
                yield from _finished(part, None, reader, verifier)
        yield from finish(0)
    finally:
        if workers:
            workers.pool.shutdown(cancel_futures=True)


def _finished(part: Part, done: bytes | None, reader: CaptureReader, verifier: Verifier) -> Iterator[VerifyResult]:
    if done is None:
        return map(verifier.judge, reader.captures(part))
    checked = msgpack.decode(done, type=_Checked)
    reader.skipped += checked.skipped
    for place, (request, *caveats) in checked.mismatches.items():
        verdict = checked.verdicts[place]
        capture = Capture(verdict.source, PROVIDERS[verdict.provider], request, *caveats)
        checked.verdicts[place] = verifier.explain(capture, verdict)
    return iter(checked.verdicts)


def _set_up_worker(ring: Any) -> None:
    """Ctrl-C is the parent's to handle, and a worker must not outlive a parent that is killed."""
    from multiprocessing import parent_process
    from threading import Thread

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    _shared.append(memoryview(ring))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()


def _check(name: str, line: int, place: slice, trusts: dict[str, Trust], now: float | None) -> bytes | None:
    """Runs in a worker. None leaves the part to the main process, which can ask for keys and report errors."""
    reader = CaptureReader([])
    verdicts: list[VerifyResult] = []
    mismatches = {}
    try:
        for capture in reader.captures(Part(name, bytes(_shared[0][place]), line)):
            if (trust := trusts.get(capture.provider.name)) is None:
                return None
            verdict = check(capture, trust, now)
            if verdict.cause == "signature_mismatch":
                mismatches[len(verdicts)] = capture.request, capture.caveat, capture.path_caveat
            verdicts.append(verdict)
    except Error:
        return None
    return msgpack.encode(_Checked(verdicts, mismatches, reader.skipped))
