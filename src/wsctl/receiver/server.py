"""The HTTP server that `listen` and the sandbox run on: its socket, its TLS, and how it stops."""

import asyncio
import signal
import socket
import ssl
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from wsctl import clock
from wsctl.errors import InputError, UsageError
from wsctl.receiver.connection import Connection, Handler, Site
from wsctl.receiver.tls_queue import TlsQueue
from wsctl.words import counted

T = TypeVar("T")
MAX_CONNECTIONS = 4096
_BACKLOG = 1024
_OTHER_FILES = 256
"""File descriptors kept free for the store, the forwarder and the metrics."""


class Tls(NamedTuple):
    cert: Path
    key: Path


@asynccontextmanager
async def serving(
    handle: Handler,
    host: str,
    port: int,
    tls: Tls | None = None,
    max_connections: int = MAX_CONNECTIONS,
    warn: Callable[[str], None] = lambda message: None,
) -> AsyncIterator[str]:
    """Yields the server's URL once it accepts connections. Leaving finishes the requests under way."""
    site = Site(handle, min(max_connections, _room_for_connections()))
    context = _tls_context(tls) if tls else None
    listener = _listener(host, port)
    address, port = listener.getsockname()[:2]
    stop_accepting: Callable[[], object]
    if context:
        listener.listen(_BACKLOG)
        stop_accepting = asyncio.create_task(TlsQueue(context, site).serve(listener)).cancel
    else:
        loop = asyncio.get_running_loop()
        stop_accepting = (await loop.create_server(lambda: Connection(site), sock=listener, backlog=_BACKLOG)).close
    expiring = asyncio.create_task(_sweep_forever(site, warn))
    try:
        yield f"{'https' if tls else 'http'}://{f'[{address}]' if ':' in address else address}:{port}"
    finally:
        stop_accepting()
        site.stopping, patient_until = True, clock.monotonic() + 1
        while site.connections:
            for connection in [*site.connections]:
                if connection.is_idle:
                    connection.transport.close()
                    if clock.monotonic() > patient_until:  # closing TLS waits for the client, which may not be looking
                        connection.transport.abort()
            await asyncio.sleep(0.01)
        expiring.cancel()


async def _sweep_forever(site: Site, warn: Callable[[str], None]) -> None:
    """One sweep over all connections is much cheaper than a timer for each request."""
    while True:
        await asyncio.sleep(0.5)
        now = clock.monotonic()
        for connection in [other for other in site.connections if other.deadline < now and not other.is_busy]:
            connection.expire()
        if count := site.closed_for_room:
            site.closed_for_room = 0
            warn(f"Closed {counted(count, 'quiet connection')} to make room for new ones")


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
