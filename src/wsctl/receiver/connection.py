"""One HTTP/1.1 connection: llhttp parses it, and this bounds what it may cost in memory and time."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from email.utils import formatdate
from functools import lru_cache
from http.client import responses
from typing import NamedTuple, NoReturn, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from wsctl import clock
from wsctl.providers.signing import MAX_BODY, Request, fold_headers

READ_TIMEOUT = 10
"""Seconds for which a connection may be idle, then again for a request's headers, and again for its body."""
MAX_HEAD = 64 * 1024
MAX_BUFFERED = 16 * MAX_BODY
_SMALL = 8 * 1024  # every real event fits, and is accepted even when large requests fill the buffers
_MAX_HEADERS = 128
_MAX_PIPELINED = 32
_LINGER = 2


class Response(NamedTuple):
    status: int
    body: bytes = b""
    headers: list[tuple[str, str]] = []


Handler = Callable[[Request], Awaitable[Response | None]]
"""A handler that returns None breaks the connection off in mid-answer."""

_MALFORMED = Response(400, b"this is not an HTTP/1.1 request")
_TOO_SLOW = Response(408, b"the body came too slowly")
_TOO_LARGE = Response(413, b"the body is over 1 MiB")
_HEAD_TOO_LARGE = Response(431, b"there are over 128 headers, or over 64 KiB of them")
_OVERLOADED = Response(503, b"overloaded", [("retry-after", "5")])


class Site:
    """What the connections of one server share."""

    def __init__(self, handle: Handler, max_connections: int) -> None:
        self.handle, self.max_connections = handle, max_connections
        self.connections: dict[Connection, None] = {}
        """An ordered set: the connection that was answered longest ago comes first."""
        self.buffered = self.closed_for_room = 0
        self.stopping = False
        self.is_crowded = False
        """Others wait to connect, so no connection is kept alive."""


class _Refused(Exception):
    """Stops the parser from within one of its callbacks."""


class Connection(asyncio.Protocol):
    def __init__(self, site: Site) -> None:
        self._site = site
        self._parser: HttpRequestParser | None = HttpRequestParser(self)
        """None once no further request will be taken."""
        self._waiting: deque[Request | Response] = deque()
        """Whole requests, and perhaps a refusal after them."""
        self._answering: asyncio.Task[None] | None = None
        self._writable: asyncio.Future[None] | None = None
        self._headers: dict[str, str] | None
        self._head_size: int | None
        self._buffered = 0
        self.turn_began = clock.monotonic()
        """When it was made, or last answered."""
        self.deadline = self.turn_began + READ_TIMEOUT
        self._forget_request()

    @property
    def is_busy(self) -> bool:
        return self._answering is not None and self._writable is None

    @property
    def is_idle(self) -> bool:
        return not (self._answering or self._has_begun)

    def expire(self) -> None:
        if self._headers is None or self._writable:
            self.transport.abort()
        else:
            self._stop_reading(_TOO_SLOW)

    # asyncio calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport, site = cast(asyncio.Transport, transport), self._site
        site.connections[self] = None
        if len(site.connections) > site.max_connections:
            # Turning the newest away would let idle connections lock the provider out.
            oldest = next(other for other in site.connections if not other.is_busy)
            del site.connections[oldest]
            oldest.transport.abort()
            site.closed_for_room += 1

    def data_received(self, data: bytes) -> None:
        if self._parser is None:
            return
        self._buffered += len(data)
        self._site.buffered += len(data)
        if self._buffered > _SMALL and self._site.buffered > MAX_BUFFERED:
            self._stop_reading(_OVERLOADED)
        else:
            self._parse(data)

    def eof_received(self) -> bool:
        """A client may close its half, and still wait for its answer."""
        self._stop_reading()
        return bool(self._answering) and self.transport.can_write_eof()

    def connection_lost(self, error: Exception | None) -> None:
        self._site.connections.pop(self, None)
        self._waiting.clear()
        self._stop_reading()
        self.resume_writing()

    def pause_writing(self) -> None:
        self._writable = asyncio.get_running_loop().create_future()

    def resume_writing(self) -> None:
        if self._writable:
            self._writable.set_result(None)
            self._writable = None

    # The parser calls these.

    def on_message_begin(self) -> None:
        self._has_begun, self.deadline = True, clock.monotonic() + READ_TIMEOUT

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._pairs.append((name.decode("latin-1"), value.decode("latin-1").rstrip(" \t")))
        if len(self._pairs) > _MAX_HEADERS:
            self._refuse(_HEAD_TOO_LARGE)

    def on_headers_complete(self) -> None:
        if self._buffered > MAX_HEAD and len(self._target) + sum(len(a + b) for a, b in self._pairs) > MAX_HEAD:
            self._refuse(_HEAD_TOO_LARGE)
        self._headers = headers = fold_headers(self._pairs)
        if int(headers.get("content-length", 0)) > MAX_BODY:
            self._refuse(_TOO_LARGE)
        if not self._answering:
            self.deadline = clock.monotonic() + READ_TIMEOUT
            if "expect" in headers:
                self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, part: bytes) -> None:
        self._body += part
        if len(self._body) > MAX_BODY:
            self._refuse(_TOO_LARGE)

    def on_message_complete(self) -> None:
        parser, headers = self._parser, self._headers
        if parser is None or headers is None or parser.should_upgrade():
            return
        target = self._target.decode("latin-1")
        if "://" in target and not target.startswith("/"):  # as a client writes it for a proxy
            target = "/" + target.split("://", 1)[1].partition("/")[2]
        self._queue(Request(target, headers, bytes(self._body), None, parser.get_method().decode()))
        self._forget_request()
        if not parser.should_keep_alive() or len(self._waiting) > _MAX_PIPELINED:
            self._refuse(None)

    # Reading

    def _parse(self, data: bytes) -> None:
        assert self._parser
        try:
            self._parser.feed_data(data)
        except HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except HttpParserError:
            self._stop_reading(_MALFORMED)
        else:
            if self._has_begun and self._headers is None:
                # The data in which a head begins may also hold the end of the request before it, so it is not counted.
                self._head_size = 0 if self._head_size is None else self._head_size + len(data)
                if self._head_size > MAX_HEAD:
                    self._stop_reading(_HEAD_TOO_LARGE)

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 with every request. The parser then skips the body, so parse it again."""
        assert self._parser
        lines = [f"{name}: {value}\r\n" for name, value in self._pairs if name.lower() not in ("upgrade", "expect")]
        if "upgrade" not in (self._headers or ()):  # CONNECT
            self._stop_reading(_MALFORMED)
            return
        head = b"%b %b HTTP/1.1\r\n%b\r\n" % (self._parser.get_method(), self._target, "".join(lines).encode("latin-1"))
        self._parser = HttpRequestParser(self)
        self._forget_request()
        self._parse(head + rest)

    def _refuse(self, refusal: Response | None) -> NoReturn:
        self._stop_reading(refusal)
        raise _Refused

    def _stop_reading(self, refusal: Response | None = None) -> None:
        if refusal and self._parser:
            self._queue(refusal)
        self._parser = None  # the parser refers back to this connection, and cycles are rarely collected
        self._forget_request()
        if not self._answering:
            self._release_buffers()

    def _forget_request(self) -> None:
        self._target, self._body, self._has_begun = b"", bytearray(), False
        self._head_size = None
        self._pairs: list[tuple[str, str]] = []
        self._headers = None

    def _release_buffers(self) -> None:
        """Take this connection's bytes off the server's count of buffered bytes, except for what may belong to a next
        request that has begun to arrive."""
        kept = min(self._buffered, len(self._body) + MAX_HEAD) if self._has_begun else 0
        self._site.buffered -= self._buffered - kept
        self._buffered = kept

    # Answering

    def _queue(self, item: Request | Response) -> None:
        self._waiting.append(item)
        if not self._answering:
            self._answering = asyncio.create_task(self._answer_all())

    async def _answer_all(self) -> None:
        try:
            while self._waiting:
                await self._answer(self._waiting.popleft())
                self.turn_began = clock.monotonic()
                self.deadline = self.turn_began + (READ_TIMEOUT if self._parser else _LINGER)
                if self._writable:
                    await self._writable
        except Exception:
            self.transport.abort()
            raise
        finally:
            self._answering = None
            self._release_buffers()
        if self in (connections := self._site.connections):
            connections[self] = connections.pop(self)  # to the end

    async def _answer(self, item: Request | Response) -> None:
        response = await self._site.handle(item) if isinstance(item, Request) else item
        if self.transport.is_closing():
            return
        if response is None:
            self.transport.write(_head(503, (), 1, int(clock.now()), True))
            self.transport.close()
            return
        makes_room = self._site.is_crowded and not (self._waiting or self._has_begun)
        is_last = self._site.stopping or makes_room or not (self._parser or self._waiting)
        head = _head(response.status, (*response.headers,), len(response.body), int(clock.now()), is_last)
        self.transport.write(head if isinstance(item, Request) and item.method == "HEAD" else head + response.body)
        # After a refusal the client may still be sending. Closing then would reset the connection, and lose the answer.
        if is_last and isinstance(item, Request):
            self.transport.close()
        elif is_last and self.transport.can_write_eof():
            self.transport.write_eof()


@lru_cache(maxsize=64)
def _head(status: int, headers: tuple[tuple[str, str], ...], length: int, second: int, is_last: bool) -> bytes:
    lines = [f"HTTP/1.1 {status} {responses.get(status, '')}", f"date: {formatdate(second, usegmt=True)}"]
    if status != 204:
        lines.append(f"content-length: {length}")
    if is_last:
        lines.append("connection: close")
    return "\r\n".join([*lines, *(f"{name}: {value}" for name, value in headers), "", ""]).encode("latin-1")
