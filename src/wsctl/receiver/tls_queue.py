"""Accepting TLS connections. Each costs up to 300 KB from its handshake on, so beyond a few they wait their turn.

asyncio's own server hides a connection until its handshake is done, so handshakes would have no limit.
"""

import asyncio
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from wsctl.receiver.connection import READ_TIMEOUT, Connection, Site

PLACES = 96
_LONGEST_WAIT = 4
"""Seconds. While others wait, a connection has its share of this time to bring a request, and is then closed."""
_SHORTEST_TURN, _LONGEST_TURN = 0.05, 2


class TlsQueue:
    def __init__(self, context: ssl.SSLContext, site: Site) -> None:
        self._context, self._site = context, site
        self._waiting: deque[socket.socket] = deque()
        self._handshakes: dict[asyncio.Task[None], float] = {}
        """With the time at which each began."""
        self._has_waiting = asyncio.Event()

    async def serve(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 * 1024)  # the buffers grow to the largest read
        try:
            await asyncio.gather(self._accept_forever(listener), self._admit_forever())
        finally:
            for link in (listener, *self._waiting):
                link.close()

    async def _accept_forever(self, listener: socket.socket) -> None:
        while True:
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # the client has gone already, or no file can be opened
                await asyncio.sleep(0.01)
                continue
            self._waiting.append(client)
            if len(self._waiting) > max(1, self._site.max_connections - PLACES):
                self._waiting.popleft().close()
                self._site.closed_for_room += 1
            self._has_waiting.set()
            await asyncio.sleep(0)  # `sock_accept` may never block, and other tasks must run too

    async def _admit_forever(self) -> None:
        site = self._site
        while await self._has_waiting.wait():
            longest_queue = 1
            while self._waiting:
                if len(site.connections) + len(self._handshakes) < PLACES:
                    task = asyncio.create_task(self._shake_hands(self._waiting.popleft()))
                    self._handshakes[task] = time.monotonic()
                    task.add_done_callback(self._handshakes.pop)
                    continue
                site.is_crowded, longest_queue = True, max(longest_queue, len(self._waiting))
                turn = min(max(_SHORTEST_TURN, _LONGEST_WAIT * PLACES / longest_queue), _LONGEST_TURN)
                self._end_turns(time.monotonic() - turn)
                await asyncio.sleep(0.002)
            site.is_crowded = False
            self._has_waiting.clear()

    def _end_turns(self, begun_before: float) -> None:
        """Makes room for those that wait, and for no more."""
        ends: list[Callable[[], object]] = [task.cancel for task, at in self._handshakes.items() if at < begun_before]
        ends += [c.transport.abort for c in self._site.connections if c.turn_began < begun_before and not c.is_busy]
        for end in ends[: len(self._waiting)]:
            end()
            self._site.closed_for_room += 1

    async def _shake_hands(self, client: socket.socket) -> None:
        with suppress(OSError):
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: Connection(self._site), client, ssl=self._context, ssl_handshake_timeout=READ_TIMEOUT
            )
