"""What the parsers of all forms share. A parser raises ValueError for a file that it cannot read."""

import re
from collections.abc import Iterable

from msgspec import Struct

from wsctl.files import decode_text
from wsctl.providers.signing import Request, fold_headers

_ORIGIN = re.compile(r"(?:[A-Za-z][A-Za-z0-9+.-]*://)?[^/?#]*")
_WHOLE_CHARACTERS = re.compile(rb".{1,65536}[\x80-\xbf]{0,3}", re.DOTALL)


class SavedRequest(Struct, gc=False):
    request: Request
    caveat: str | None = None
    """Why the body may not be the exact bytes."""
    flaw: str | None = None
    """Why the request cannot be rebuilt exactly. This is an error only if it is a webhook."""
    provider: str | None = None
    path_caveat: str | None = None
    """Why the path may not be the one that the sender called."""
    oversized: bool = False
    """Whether the body was too large to be read at all."""


class UnknownForm(ValueError):
    """The file is not a capture at all, as opposed to a damaged capture."""


def target(url: str) -> str:
    """The path and query of a URL, as written."""
    rest = _ORIGIN.sub("", url, count=1).partition("#")[0]
    return rest if rest.startswith("/") else "/" + rest


def parse_headers(lines: Iterable[str]) -> dict[str, str]:
    pairs = []
    for number, line in enumerate(lines, 1):
        name, colon, value = line.partition(":")
        if not colon:  # The line is not quoted, since it may be a credential.
            raise ValueError(f"header {number} has no colon, as in 'Name: value'")
        pairs.append((name.strip(), value.strip()))
    return fold_headers(pairs)


def check_utf8(data: memoryview, source: str) -> None:
    """Checks in pieces, since a whole decoded file can take four times its size."""
    for piece in _WHOLE_CHARACTERS.finditer(data):
        decode_text(piece[0], source)


def undo_crlf(data: bytes) -> bytes:
    """If every line ends in CRLF, an editor did that. Mixed line ends are kept."""
    return data.replace(b"\r\n", b"\n") if data.count(b"\r\n") == data.count(b"\n") else data
