"""Posting webhooks: for replay, smoke checks, the forwarder and the sandbox.

This uses aiohttp, since httpx cannot post a thousand a second beside a busy receiver.
"""

import time
from collections.abc import Mapping
from functools import cache
from typing import Protocol, Self
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from msgspec import Struct

from wsctl import __version__
from wsctl.urls import is_loopback
from wsctl.wire.headers import retry_after

_MAX_ANSWER = 64 * 1024


class _Scheme(Protocol):
    def acknowledges(self, status: int, body: bytes) -> bool: ...


class Answer(Struct):
    """`status` is None when no answer came, and `error` then says why."""

    status: int | None
    body: bytes
    seconds: float
    error: str | None = None
    retry_after: float | None = None
    """How many seconds the receiver asked to be left alone."""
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

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=self.timeout, ceil_threshold=float("inf")),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"wsctl/{__version__}"},
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Answer:
        started = time.perf_counter()
        try:
            async with self._session.post(
                url, data=body, headers=headers, allow_redirects=False, proxy=_proxy(url)
            ) as response:
                content = b""
                while len(content) < _MAX_ANSWER and (chunk := await response.content.readany()):
                    content += chunk
            wait, location = retry_after(response.headers.get("Retry-After")), response.headers.get("Location")
            return Answer(response.status, content, time.perf_counter() - started, None, wait, location)
        except TimeoutError:
            error = f"no answer within {self.timeout:g} s"
        except aiohttp.ClientConnectorError as failure:
            error = f"cannot connect: {failure.os_error.strerror or failure.os_error}"
        except (aiohttp.ClientError, ValueError) as failure:
            error = f"no valid answer: {failure}"
        return Answer(None, b"", time.perf_counter() - started, error)


@cache
def _proxy(url: str) -> str | None:
    """Looked up once: aiohttp's own `trust_env` does it in a thread for every request, and reads .netrc."""
    parts = urlsplit(url)
    return None if is_loopback(url) or proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
