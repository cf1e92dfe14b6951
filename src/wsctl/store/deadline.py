"""Breaking off a database connection whose server does not answer. libpq has no such timeout of its own."""

import socket
from collections.abc import Callable, Hashable
from contextlib import suppress
from threading import Event, Thread

_TICK = 0.5


class Deadline:
    """`awaited` names the statement that the server is answering. It returns None if there is none, or no limit."""

    def __init__(self, descriptor: int, seconds: float, awaited: Callable[[], Hashable]) -> None:
        self.seconds, self.has_passed, self._ended = seconds, False, Event()
        # A duplicate stays this connection's socket, even if the original is closed and its number is given out again.
        link = socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM)
        Thread(target=self._watch, args=(link, awaited), daemon=True).start()

    def end(self) -> None:
        self._ended.set()

    def _watch(self, link: socket.socket, awaited: Callable[[], Hashable]) -> None:
        last, waited = None, 0.0
        with link, suppress(OSError):
            while not self._ended.wait(_TICK):
                now = awaited()
                last, waited = now, waited + _TICK if now is not None and now == last else 0
                if waited >= self.seconds:
                    self.has_passed = True
                    link.shutdown(socket.SHUT_RDWR)
                    return
