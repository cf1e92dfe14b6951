"""The HTTP server that `listen` and the sandbox run on: its socket, its TLS, and how it stops."""

import asyncio
import signal
import socket
import ssl
import sys
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from wsctl.errors import InputError, UsageError
from wsctl.receiver.connection import READ_TIMEOUT, Connection, Handler, Site

T = TypeVar("T")
MAX_CONNECTIONS = 4096
MAX_TLS_CONNECTIONS = 96
"""A TLS connection's buffers cost up to 300 KB. As many connections again may be in their handshake."""
_BACKLOG = 1024
_OTHER_FILES = 256
"""File descriptors kept free for the store, the forwarder and the metrics."""


class Tls(NamedTuple):
    cert: Path
    key: Path


@asynccontextmanager
async def serving(
    handle: Handler, host: str, port: int, tls: Tls | None = None, max_connections: int = MAX_CONNECTIONS
) -> AsyncIterator[str]:
    """Yields the server's URL once it accepts connections. Leaving finishes the requests under way."""
    site = Site(handle, min(max_connections, _room_for_connections(), MAX_TLS_CONNECTIONS if tls else MAX_CONNECTIONS))
    context = _tls_context(tls) if tls else None
    listener = _listener(host, port)
    address, port = listener.getsockname()[:2]
    stop_accepting: Callable[[], object]
    if context:
        stop_accepting = asyncio.create_task(_accept_with_tls(listener, context, site)).cancel
    else:
        loop = asyncio.get_running_loop()
        stop_accepting = (await loop.create_server(lambda: Connection(site), sock=listener, backlog=_BACKLOG)).close
    expiring = asyncio.create_task(_expire_forever(site))
    try:
        yield f"{'https' if tls else 'http'}://{f'[{address}]' if ':' in address else address}:{port}"
    finally:
        stop_accepting()
        site.stopping = True
        while site.connections:
            for connection in [*site.connections]:
                if connection.is_idle:
                    connection.transport.close()
            await asyncio.sleep(0.01)
        expiring.cancel()


async def _accept_with_tls(listener: socket.socket, context: ssl.SSLContext, site: Site) -> None:
    """asyncio's own server hides a connection until its handshake is done, so handshakes would have no limit."""
    loop, handshakes = asyncio.get_running_loop(), dict[asyncio.Task[None], None]()

    async def shake_hands(client: socket.socket) -> None:
        with suppress(OSError):
            await loop.connect_accepted_socket(
                lambda: Connection(site), client, ssl=context, ssl_handshake_timeout=READ_TIMEOUT
            )

    with listener:
        listener.setblocking(False)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 * 1024)  # the buffers grow to the largest read
        listener.listen(_BACKLOG)
        while True:
            try:
                client, _ = await loop.sock_accept(listener)
            except OSError:  # the client has gone already, or no file can be opened
                await asyncio.sleep(0.01)
                continue
            handshakes[task := asyncio.create_task(shake_hands(client))] = None
            task.add_done_callback(lambda done: handshakes.pop(done, None))
            if len(handshakes) > site.max_connections:
                del handshakes[oldest := next(iter(handshakes))]
                oldest.cancel()
            await asyncio.sleep(0)  # `sock_accept` may never block, and other tasks must run too


async def _expire_forever(site: Site) -> None:
    """One sweep over all connections is much cheaper than a timer for each request."""
    while True:
        await asyncio.sleep(0.5)
        now = time.monotonic()
        for connection in [other for other in site.connections if other.deadline < now and not other.is_busy]:
            connection.expire()


async def until_signalled() -> int:
    """Wait for SIGINT or SIGTERM, and return the exit status that it calls for."""
    loop = asyncio.get_running_loop()
    received: asyncio.Queue[int] = asyncio.Queue()
    for number, status in ((signal.SIGINT, 130), (signal.SIGTERM, 0)):
        signal.signal(number, lambda *_, status=status: loop.call_soon_threadsafe(received.put_nowait, status))
    status = await received.get()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait
    return status


def run(main: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


def _room_for_connections() -> int:
    """Raises this process's limit on open files as far as it needs and may."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    soft, hard = (2**31 if limit < 0 else limit for limit in resource.getrlimit(resource.RLIMIT_NOFILE))
    if soft < (wanted := min(2 * MAX_CONNECTIONS, hard)):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    return max(wanted - _OTHER_FILES, wanted // 2)


def _listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"Cannot listen on {host}:{port}: {error.strerror}.", code="cannot_listen") from None


def _tls_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)  # which takes TLS 1.2 and later
    try:
        context.load_cert_chain(tls.cert, tls.key, password="")
    except OSError as error:
        raise InputError(f"{tls.cert} and {tls.key} are not a PEM certificate and its key: {error}.") from None
    return context
