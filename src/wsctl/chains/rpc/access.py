"""How a node is reached: its URL and headers. Any part of them may be an API key, so none is ever shown."""

import re
from base64 import b64decode, b64encode
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from wsctl.errors import UsageError
from wsctl.urls import check_url

_MAX_HEADERS = 20
_MAX_QUOTED_WORDS = 24


class NodeAccess(Struct, frozen=True):
    url: str
    headers: dict[str, str] = {}

    def __repr__(self) -> str:
        return "Access(…)"

    def url_for(self, path: str) -> str:
        """The query stays at the end, since it may hold the key."""
        parts = urlsplit(self.url)
        return parts._replace(path=parts.path.rstrip("/") + path).geturl() if path else self.url

    def quote(self, text: str) -> str:
        """A node's message, made safe to show. It may echo the API key in any encoding, so only plain words and small
        numbers are kept."""
        secret = unquote(" ".join([self.url, *map(_decoded, self.headers.values())])).lower()
        pieces = re.findall(r"[a-z0-9]{6,}", secret)

        def is_safe(word: str) -> bool:
            core = word.strip("\"'()[].,:;!").lower()
            is_plain = re.fullmatch(r"[a-z']{1,16}|[0-9][0-9,]{0,8}k?|eth_[a-z]{1,30}", core)
            return bool(is_plain) and not (len(core) > 3 and core in secret) and not any(p in core for p in pieces)

        words = text[:1000].split()[:_MAX_QUOTED_WORDS]
        return " ".join(word if is_safe(word) else "…" for word in words).rstrip(".")


def _decoded(header: str) -> str:
    """The header's value, followed by the decoded user and password if it is a Basic login."""
    with suppress(ValueError):
        return f"{header} {b64decode(header.removeprefix('Basic ')).decode()}"
    return header


def parse_access(text: str) -> NodeAccess:
    """Reads a URL and then one header a line. An error never quotes a line."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if not lines:
        raise UsageError("No URL was given.", "Pipe in a file with the node's URL on its first line.")
    if len(lines) > 1 + _MAX_HEADERS:
        raise UsageError(f"A node takes a URL and at most {_MAX_HEADERS} headers.")
    url, headers = _without_login(lines[0])
    check_url(url, "The node's URL", private=True)
    for number, line in enumerate(lines[1:], 1):
        header = re.fullmatch(r"([A-Za-z0-9_-]{1,64})[ \t]*:[ \t]*([ -~]{1,4096})", line)
        if not header or header[2].startswith("//"):
            hint = "Give one URL, and then one header on each line."
            raise UsageError(f"Line {number} after the URL is not a header of the form `Name: value`.", hint)
        headers[header[1]] = header[2]
    return NodeAccess(url, headers)


def _without_login(url: str) -> tuple[str, dict[str, str]]:
    """Some services give out `https://user:password@host`, which means a Basic header."""
    if not (login := re.match(r"[A-Za-z]+://([^/?#]*)@", url)):
        return url, {}
    user, _, password = login[1].partition(":")
    token = b64encode(f"{unquote(user)}:{unquote(password)}".encode()).decode()
    return url.replace(f"{login[1]}@", "", 1), {"Authorization": f"Basic {token}"}
