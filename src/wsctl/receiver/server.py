"""An HTTP server on granian, with limits on size and time. `listen` and the sandbox both run on it."""

import asyncio
import signal
import socket
import ssl
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from granian.constants import HTTPModes, SSLProtocols
from granian.http import HTTP1Settings
from granian.rsgi import RSGIProtocolClosed, RSGIProtocolError, RSGIReadError
from granian.server.embed.asyncio import Server

from wsctl.errors import InputError, UsageError
from wsctl.providers.signing import MAX_BODY, Request, fold_headers

T = TypeVar("T")
READ_TIMEOUT = 10
"""Seconds for a request's headers, then again for its body. It also ends idle connections."""
MAX_CONNECTIONS = 4096
MAX_BUFFERED = 64 * MAX_BODY
_SMALL = 16 * 1024  # any real event, so that large bodies cannot crowd one out


class Response(NamedTuple):
    status: int
    body: bytes = b""
    headers: list[tuple[str, str]] = []


class Tls(NamedTuple):
    cert: Path
    key: Path


Handler = Callable[[Request], Awaitable[Response | None]]
"""Returning None breaks the connection off, so that the client gets no whole answer."""

_CLOSE = [("connection", "close")]
_TOO_LARGE = Response(413, b"the body is over 1 MiB", _CLOSE)
_TOO_SLOW = Response(408, b"the body came too slowly", _CLOSE)
_OVERLOADED = Response(503, b"overloaded", [("retry-after", "5"), *_CLOSE])


class _App:
    def __init__(self, handle: Handler) -> None:
        self._handle = handle
        self.in_flight = 0
        self._buffered = 0
        self._reading: dict[asyncio.Task[Any] | None, float] = {}

    async def __rsgi__(self, scope: Any, protocol: Any) -> None:
        headers, body = fold_headers(scope.headers.items()), bytearray()
        self.in_flight += 1
        try:
            response: Response | None
            if isinstance(read := await self._read(protocol, headers, body), Response):
                response = read
            else:
                response = await self._handle(Request(_target(scope), headers, read, None, scope.method))
            if response is None:
                protocol.writer(503, []).abort()
            else:
                protocol.write_bytes(response.status, response.headers, response.body)
        except (RSGIProtocolClosed, RSGIProtocolError, RSGIReadError):
            pass  # the client left
        finally:
            self.in_flight -= 1
            self._buffered -= len(body)

    async def expire_forever(self) -> None:
        """One sweep for all slow bodies is much cheaper than a timer for each request."""
        while True:
            await asyncio.sleep(0.5)
            for task, since in list(self._reading.items()):
                if task and time.monotonic() - since > READ_TIMEOUT:
                    task.cancel()

    async def _read(self, protocol: Any, headers: dict[str, str], body: bytearray) -> bytes | Response:
        """What may be large gathers in `body`, and counts against the limit for all requests."""
        length = None if "transfer-encoding" in headers else int(headers.get("content-length", "0").split(",")[0])
        if length and length > MAX_BODY:
            return _TOO_LARGE
        self._reading[task := asyncio.current_task()] = time.monotonic()
        try:
            if length is not None and length <= _SMALL:
                whole: bytes = await protocol.read()
                return whole
            async for chunk in protocol.reader():
                body += chunk
                self._buffered += len(chunk)
                if len(body) > MAX_BODY:
                    return _TOO_LARGE
                if len(body) > _SMALL and self._buffered > MAX_BUFFERED:
                    return _OVERLOADED
            return bytes(body)
        except asyncio.CancelledError:
            return _TOO_SLOW
        finally:
            del self._reading[task]


def _target(scope: Any) -> str:
    path = _escaped(scope.path)
    return f"{path}?{query}" if (query := scope.query_string) else path


@lru_cache(maxsize=64)
def _escaped(path: str) -> str:
    """granian hands over the path with its percent-escapes undone."""
    return quote(path, safe="/:@!$&'()*+,;=")


@asynccontextmanager
async def serving(handle: Handler, host: str, port: int, tls: Tls | None = None) -> AsyncIterator[str]:
    """Yields the server's URL once it accepts connections. Leaving finishes the requests under way."""
    address, port = _free_address(host, port)
    if tls:
        _check(tls)
    app = _App(handle)
    server = Server(
        app,
        address,
        port,
        http=HTTPModes.http1,
        websockets=False,
        backlog=1024,
        backpressure=MAX_CONNECTIONS,
        http1_settings=HTTP1Settings(header_read_timeout=READ_TIMEOUT * 1000, max_buffer_size=64 * 1024),
        log_enabled=False,
        ssl_cert=tls.cert if tls else None,
        ssl_key=tls.key if tls else None,
        ssl_protocol_min=SSLProtocols.tls12,
    )
    running = asyncio.create_task(server.serve())
    await _accepting(address, port, running)
    expiring = asyncio.create_task(app.expire_forever())
    try:
        yield f"{'https' if tls else 'http'}://{f'[{address}]' if ':' in address else address}:{port}"
    finally:
        server.stop()  # type: ignore[no-untyped-call]
        await asyncio.wait([running], timeout=2 * READ_TIMEOUT)
        while app.in_flight:
            await asyncio.sleep(0.01)
        expiring.cancel()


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
    import resource

    import uvloop

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # the hard limit is lower
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * MAX_CONNECTIONS), hard))
    return uvloop.run(main)


def _free_address(host: str, port: int) -> tuple[str, int]:
    """granian shares a port that is in use, which would split the webhooks between two servers."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as probe:
            address, port = probe.getsockname()[:2]
            return address, port
    except OSError as error:
        raise UsageError(f"Cannot listen on {host}:{port}: {error.strerror}.", code="cannot_listen") from None


def _check(tls: Tls) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tls.cert, tls.key, password="")
    except OSError as error:
        raise InputError(f"{tls.cert} and {tls.key} are not a PEM certificate and its key: {error}.") from None


async def _accepting(address: str, port: int, running: asyncio.Task[None]) -> None:
    target = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    while not running.done():
        try:
            (await asyncio.open_connection(target, port))[1].close()
            return
        except OSError:
            await asyncio.sleep(0.005)
    raise UsageError(f"The server did not start: {running.exception()}.", code="cannot_listen")
