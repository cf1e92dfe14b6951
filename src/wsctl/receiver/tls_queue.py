"""Accepting TLS connections. Each costs up to 300 KB from its handshake on, so beyond a few they wait their turn.

asyncio's own server hides a connection until its handshake is done, so handshakes would have no limit.
"""

import asyncio
import selectors
import socket
import ssl
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from wsctl import clock
from wsctl.receiver.connection import READ_TIMEOUT, Connection, Site

PLACES = 96
_TURN = 4
"""Seconds for which the queue may stand still, before the connections that bring no request are closed."""


class TlsQueue:
    def __init__(self, context: ssl.SSLContext, site: Site) -> None:
        self._context, self._site = context, site
        self._silent = selectors.DefaultSelector()
        """The connections that have sent nothing yet, oldest first, each with its deadline. They have no TLS state, so
        they do not count towards `PLACES`, the limit on open TLS connections."""
        self._waiting: deque[socket.socket] = deque()
        self._handshakes: dict[asyncio.Task[None], float] = {}
        """With the time at which each began."""
        self._has_any = asyncio.Event()

    async def serve(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 * 1024)  # the buffers grow to the largest read
        try:
            await asyncio.gather(self._accept_forever(listener), self._admit_forever())
        finally:
            while self._silent.get_map():
                self._oldest_silent().close()
            for link in (listener, *self._waiting):
                link.close()

    async def _accept_forever(self, listener: socket.socket) -> None:
        while True:
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # the client has gone already, or no file can be opened
                await asyncio.sleep(0.01)
                continue
            self._silent.register(client, selectors.EVENT_READ, clock.monotonic() + READ_TIMEOUT)
            if len(self._silent.get_map()) + len(self._waiting) > max(1, self._site.max_connections - PLACES):
                (self._oldest_silent() if len(self._silent.get_map()) > 1 else self._waiting.popleft()).close()
                self._site.closed_for_room += 1
            self._has_any.set()
            await asyncio.sleep(0)  # `sock_accept` may never block, and other tasks must run too

    async def _admit_forever(self) -> None:
        site, silent, moved_at = self._site, self._silent.get_map(), 0.0
        while await self._has_any.wait():
            self._waiting += (self._unregistered(key) for key, _ in self._silent.select(0))
            while silent and next(iter(silent.values())).data < clock.monotonic():
                self._oldest_silent().close()
            while self._waiting and len(site.connections) + len(self._handshakes) < PLACES:
                task = asyncio.create_task(self._shake_hands(self._waiting.popleft()))
                self._handshakes[task] = moved_at = clock.monotonic()
                task.add_done_callback(self._handshakes.pop)
            site.is_crowded = bool(self._waiting)
            if site.is_crowded and clock.monotonic() - moved_at > _TURN:
                self._end_turns(clock.monotonic() - _TURN)
            if self._waiting or silent:
                await asyncio.sleep(0.002)
            else:
                self._has_any.clear()

    def _oldest_silent(self) -> socket.socket:
        return self._unregistered(next(iter(self._silent.get_map().values())))

    def _unregistered(self, key: selectors.SelectorKey) -> socket.socket:
        return cast(socket.socket, self._silent.unregister(key.fileobj).fileobj)

    def _end_turns(self, begun_before: float) -> None:
        ends: list[Callable[[], object]] = [task.cancel for task, at in self._handshakes.items() if at < begun_before]
        ends += [c.transport.abort for c in self._site.connections if c.turn_began < begun_before and not c.is_busy]
        for end in ends:
            end()
            self._site.closed_for_room += 1

    async def _shake_hands(self, client: socket.socket) -> None:
        with suppress(OSError):
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: Connection(self._site), client, ssl=self._context, ssl_handshake_timeout=READ_TIMEOUT
            )
