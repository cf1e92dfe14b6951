"""Posting webhooks: for replay, smoke checks, the forwarder and the sandbox.

This uses aiohttp, since httpx cannot post a thousand a second beside a busy receiver.
"""

import ssl
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Protocol, Self

import aiohttp
from aiohttp.http import HttpProcessingError
from msgspec import Struct

from wsctl import __version__, clock
from wsctl.errors import UsageError
from wsctl.wire import compression, tls
from wsctl.wire.headers import retry_after
from wsctl.wire.proxies import proxy_for

_MAX_BODY = 64 * 1024
_MAX_HEADER = 64 * 1024


class _Scheme(Protocol):
    def acknowledges(self, status: int, body: bytes) -> bool: ...


class Answer(Struct):
    """`status` is None when no answer came, and `error` then says why. A body that could not be read is empty."""

    status: int | None
    body: bytes
    seconds: float
    error: str | None = None
    retry_after: float | None = None
    """How many seconds the receiver asked wsctl to wait."""
    location: str | None = None
    """Where a redirect points, as the receiver wrote it."""

    @property
    def succeeded(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    def acknowledges(self, scheme: _Scheme) -> bool:
        return self.status is not None and scheme.acknowledges(self.status, self.body)

    def __str__(self) -> str:
        text = " ".join(self.body[:120].decode(errors="replace").split())
        return self.error or f"HTTP {self.status} {text}".strip()


class Sender:
    """Never follows a redirect, keeps no cookies, and reads only the start of an answer."""

    def __init__(self, timeout: float = 10) -> None:
        self.timeout = timeout
        # Reading the environment for every request would be slow.
        self._proxy_for = cache(proxy_for)

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=self.timeout, ceil_threshold=float("inf")),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"wsctl/{__version__}", "Accept-Encoding": compression.ACCEPTED},
            auto_decompress=False,
            max_line_size=_MAX_HEADER,
            max_field_size=_MAX_HEADER,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Answer:
        """A failure is returned as an Answer, and never raised."""
        answer, started = Answer(None, b"", 0), clock.monotonic()
        try:
            proxy = self._proxy_for(url)
            has_tls = url.lower().startswith("https") or (proxy or "").startswith("https")
            async with self._session.post(
                url,
                data=body,
                headers=headers,
                allow_redirects=False,
                proxy=proxy,
                ssl=not has_tls or self._tls_context,
            ) as response:
                answer.status = response.status
                answer.retry_after = retry_after(response.headers.get("Retry-After"))
                if location := response.headers.get("Location"):
                    answer.location = location.encode(errors="replace").decode()  # It may not have been UTF-8.
                answer.body = await _start_of_body(response)
        except (TimeoutError, aiohttp.ClientError, HttpProcessingError, ValueError, UsageError) as failure:
            if answer.status is None:
                answer.error = self._reason(failure)
        answer.seconds = clock.monotonic() - started
        return answer

    @cached_property
    def _tls_context(self) -> ssl.SSLContext | bool:
        """aiohttp would ignore an unreadable SSL_CERT_FILE, so wsctl loads it. True means aiohttp's default."""
        context = tls.context_from_environment()
        if context and (folder := ssl.get_default_verify_paths().capath):
            context.load_verify_locations(capath=folder)  # A private CA for the provider must not shut out the app.
        return context or True

    def _reason(self, failure: Exception) -> str:
        match failure:
            case UsageError():
                return failure.with_hint
            case TimeoutError():
                return f"no answer within {self.timeout:g} s"
            case aiohttp.ClientConnectorError():
                return f"cannot connect: {failure.os_error.strerror or failure.os_error}"
            # The text of the next three errors holds a URL, which may include the proxy's password, so it is not shown.
            case aiohttp.ClientHttpProxyError():
                return f"cannot connect: the proxy answered {failure.status}"
            case aiohttp.ClientResponseError():
                return f"no valid answer: {failure.message[:200]}"
            case aiohttp.InvalidURL():
                return "cannot connect: the URL or the proxy is not valid"
        return f"no valid answer: {failure}"


async def _start_of_body(response: aiohttp.ClientResponse) -> bytes:
    body = b""
    while len(body) < _MAX_BODY and (chunk := await response.content.readany()):
        body += chunk
    return compression.decompress(body, ",".join(response.headers.getall("Content-Encoding", ())), _MAX_BODY)
