"""What a path may have been before a proxy, a gateway or a framework changed it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, unquote

from wsctl.offline.captures.saved import target

_ORIGINAL_PATH = (
    *("x-original-uri", "x-original-url", "x-rewrite-url", "x-forwarded-uri", "x-forwarded-path"),
    *("x-envoy-original-path", "x-replaced-path"),
)
_REMOVED_PREFIX = ("x-forwarded-prefix", "x-script-name")
_USUAL_PREFIXES = (
    *("/api", "/api/v1", "/api/v2", "/v1", "/v2"),
    *("/prod", "/Prod", "/production", "/default", "/dev", "/test", "/stage", "/staging"),
    *("/webhook", "/webhooks", "/hooks", "/callback", "/callbacks"),
)
_MAX_SEGMENTS = 12
_MAX_LENGTH = 2048


def earlier_paths(known: Iterable[str], headers: Mapping[str, str], provider: str) -> Iterator[str]:
    """Guesses from the `known` paths and the proxy's headers. Routes are often named after the provider."""
    in_headers = [target(headers[header]) for header in _ORIGINAL_PATH if header in headers]
    prefixes = [headers[header].rstrip("/") for header in _REMOVED_PREFIX if header in headers]
    host = headers.get("x-forwarded-host") or headers.get("host")
    prefixes += [*_USUAL_PREFIXES, f"/{provider}"]
    if host:
        prefixes += [f"https://{host}", f"http://{host}"]
    for whole in dict.fromkeys([*known, *in_headers, f"/{provider}/webhook"]):
        path, mark, query = whole[:_MAX_LENGTH].partition("?")
        for rewritten in dict.fromkeys(_rewritten(path, prefixes)):
            for slashed in (rewritten, rewritten[:-1] if rewritten.endswith("/") else rewritten + "/"):
                yield from (slashed, slashed + mark + query) if mark else (slashed,)


def _rewritten(path: str, prefixes: list[str]) -> Iterator[str]:
    yield from (path, re.sub("/+", "/", path), unquote(path), quote(path, safe="/%"), path.lower(), path[1:])
    cuts = [slash.start() for slash in re.finditer("/", path)][1:_MAX_SEGMENTS]
    yield from (path[cut:] for cut in cuts)
    yield from (path[:cut] for cut in cuts)
    yield from (re.sub(r"/index\.php|\.(php|json)$", "", path), "/")
    for rest in (path, *(path[cut:] for cut in cuts[:1])):  # A prefix may have been removed or replaced.
        yield from (prefix + rest for prefix in prefixes)
