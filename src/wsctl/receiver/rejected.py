"""Refused requests, kept as captures for `wsctl verify`. Anyone can send them, so they are bounded."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from wsctl.errors import Error
from wsctl.files import write_private
from wsctl.offline.captures.capture import capture_line
from wsctl.providers.provider import Provider
from wsctl.providers.signing import Request

KEPT = 100
_BACKLOG = 8


class Rejected:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self._folder = folder
        self._thread = ThreadPoolExecutor(1, "rejected")
        self._writing: deque[Future[None]] = deque(maxlen=_BACKLOG)

    def keep(self, provider: Provider, request: Request, cause: str, now: float) -> None:
        if len(self._writing) == _BACKLOG and not self._writing[0].done():
            return
        headers = request.headers_named(("content-type", *provider.scheme.header_keys))  # never a credential
        # A query may hold the operator's own token, and matters only where the path is signed.
        path = request.path if provider.scheme.signs_path else request.path_without_query
        kept = Request(path, headers, request.body, now)
        self._writing.append(self._thread.submit(self._write, f"rejected-{now:.6f}-{cause}.json", provider, kept))

    def _write(self, name: str, provider: Provider, request: Request) -> None:
        with suppress(Error, OSError):
            write_private(self._folder / name, capture_line(provider, request))
            for old in sorted(self._folder.glob("rejected-[0-9]*.json"))[:-KEPT]:
                old.unlink()
