"""One request and its JSON answer, within a deadline and a size limit, and through the right proxy.

Nothing here retries, follows a redirect or logs. No error holds the URL or a header, since either may be a secret.
"""

import socket
import ssl
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from io import BytesIO
from typing import Any, NamedTuple

import httpx

from wsctl import __version__, jsontext
from wsctl.errors import UsageError
from wsctl.wire import compression, tls
from wsctl.wire.proxies import proxy_for

MAX_ANSWER = 16 << 20
# Even `{}` takes some 70 bytes once parsed, so the number of values is limited as well as the size.
_BYTES_PER_VALUE = 32
_CONNECT_TIMEOUT = 10
_HEADERS = {"User-Agent": f"wsctl/{__version__}", "Accept": "application/json", "Accept-Encoding": compression.ACCEPTED}


class Response(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytes


class NoAnswer(Exception):
    """The text gives the reason. `sent` is False only if the server cannot have seen the request."""

    def __init__(self, reason: str, *, sent: bool = True, timed_out: bool = False) -> None:
        super().__init__(reason)
        self.sent, self.timed_out = sent, timed_out


class AnswerTooLarge(NoAnswer):
    """Repeating the request will not help."""


def build_request(
    method: str, url: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
) -> httpx.Request:
    defaults = _HEADERS if body is None else _HEADERS | {"Content-Type": "application/json"}
    try:
        request = httpx.Request(method, url, content=body, headers=defaults)
        request.headers.update(headers)
    except (httpx.InvalidURL, UnicodeError):
        raise UsageError("The URL or a header holds something that HTTP cannot carry.") from None
    return request


class Origin:
    """The server of one URL, with connections that are kept alive. It is thread-safe.

    `deadline` limits a whole exchange, and `silence` any one wait within it. Both are in seconds.
    """

    def __init__(self, url: str, deadline: float, *, silence: float | None = None, limit: int = MAX_ANSWER) -> None:
        self._deadline, self._limit = min(deadline, threading.TIMEOUT_MAX), limit
        silence = min(silence or deadline, self._deadline)
        self._timeouts = httpx.Timeout(silence, connect=min(_CONNECT_TIMEOUT, silence)).as_dict()
        proxy = proxy_for(url)
        proxy_has_tls = bool(proxy and proxy.startswith("https"))
        if proxy_has_tls or url.lower().startswith("https"):
            self._context = tls.context_from_environment() or httpx.create_ssl_context()
        else:  # Loading certificates is slow, and plain HTTP needs none.
            self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            self._proxy = httpx.Proxy(proxy, ssl_context=self._context if proxy_has_tls else None) if proxy else None
        except httpx.InvalidURL:
            raise UsageError("The proxy's host is not valid.", code="unusable_proxy") from None
        self._idle: list[_Connection] = []

    def exchange(self, request: httpx.Request) -> Response:
        """Raises NoAnswer, but never for an HTTP status."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = _Connection(httpx.HTTPTransport(self._context, proxy=self._proxy))
        request.extensions["timeout"] = self._timeouts
        response = connection.exchange(request, self._deadline, self._limit)
        self._idle.append(connection)
        return response

    def close(self) -> None:
        while self._idle:
            self._idle.pop().transport.close()


class _Connection:
    """httpx times each read, so an answer that drips would never time out, and it does not time DNS at all.

    The exchange therefore runs in a thread of its own. At the deadline the caller stops waiting, and shuts the
    socket down, which ends that thread.
    """

    def __init__(self, transport: httpx.HTTPTransport) -> None:
        self.transport = transport
        self._socket: socket.socket | None = None
        self._sent = self._abandoned = False

    def exchange(self, request: httpx.Request, deadline: float, limit: int) -> Response:
        self._sent = False
        request.extensions["trace"] = self._on_step
        outcome: Future[Response] = Future()
        threading.Thread(target=self._run, args=(request, limit, outcome), daemon=True).start()
        try:
            return outcome.result(deadline)
        except TimeoutError:
            self._abandon()
            raise NoAnswer("it timed out", sent=self._sent, timed_out=True) from None
        except KeyboardInterrupt:
            self._abandon()
            raise

    def _run(self, request: httpx.Request, limit: int, outcome: Future[Response]) -> None:
        try:
            with closing(self.transport.handle_request(request)) as response:
                answer = Response(response.status_code, response.headers, _read(response, limit))
            outcome.set_result(answer)
        except Exception as failure:
            self.transport.close()
            outcome.set_exception(self._translated(failure, request))

    def _translated(self, failure: Exception, request: httpx.Request) -> Exception:
        """Drops a known failure's traceback, which would keep the answer in memory until garbage collection."""
        if isinstance(failure, httpx.RequestError | ValueError):
            sent = self._sent and not isinstance(failure, httpx.LocalProtocolError)
            reason = _reason(failure, request.url.raw_host.decode())
            return NoAnswer(reason, sent=sent, timed_out=isinstance(failure, httpx.TimeoutException))
        return failure.with_traceback(None) if isinstance(failure, NoAnswer) else failure

    def _on_step(self, event: str, details: dict[str, Any]) -> None:
        """httpcore calls this at each step of the exchange."""
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")
        elif event.endswith(".send_request_headers.started"):
            self._sent = details["request"].method != b"CONNECT"
            if self._abandoned:  # The caller may have been told that the request was never sent.
                raise TimeoutError

    def _abandon(self) -> None:
        self._abandoned = True
        if self._socket:
            # SSLSocket.shutdown would first remove the encryption, which the other thread is still using.
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


def _read(response: httpx.Response, limit: int) -> bytes:
    too_large = f"the answer is over {limit >> 20} MiB"
    received = BytesIO()
    for chunk in response.iter_raw():
        received.write(chunk)
        if received.tell() > limit:
            raise AnswerTooLarge(too_large)
    body = compression.decompress(received.getvalue(), response.headers.get("content-encoding", ""), limit + 1)
    if len(body) > limit:
        raise AnswerTooLarge(too_large)
    if jsontext.has_more_values(body, most := limit // _BYTES_PER_VALUE):
        raise AnswerTooLarge(f"the answer holds over {most:,} JSON values")
    return body


def _reason(failure: Exception, host: str) -> str:
    if isinstance(failure, httpx.TimeoutException):
        return "it timed out"
    if isinstance(failure, httpx.LocalProtocolError):  # Its text quotes the header.
        return "a header is not valid"
    text = str(failure)
    if isinstance(failure, httpx.RemoteProtocolError):  # After a colon it quotes the server, which may echo a key.
        text = text.partition(":")[0]
    elif isinstance(failure, httpx.ProxyError):
        text = f"the proxy answered {text[:3]}"
    return text.replace(f"'{host}'", "this host").rstrip(".")
