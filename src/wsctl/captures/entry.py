"""What every form's parser yields. A parser raises ValueError for a file that it cannot follow."""

import re
from collections.abc import Iterable

from msgspec import Struct

from wsctl.files import decode_text
from wsctl.providers.signing import Request, fold_headers

_ORIGIN = re.compile(r"(?:[A-Za-z][A-Za-z0-9+.-]*://)?[^/?#]*")
_WHOLE_CHARACTERS = re.compile(rb".{1,65536}[\x80-\xbf]{0,3}", re.DOTALL)


class SavedRequest(Struct, gc=False):
    """A request, which may be no webhook."""

    request: Request
    caveat: str | None = None
    """Why the body may not be the exact bytes."""
    flaw: str | None = None
    """Why it certainly is not. That matters only if the request is a webhook."""
    provider: str | None = None
    path_caveat: str | None = None
    """Why the path may not be the one that the sender called."""
    oversized: bool = False
    """Whether the body was too large to be read at all."""


class UnknownForm(ValueError):
    """Not a capture at all, as opposed to a damaged one."""


def target(url: str) -> str:
    """The path and query of a URL, as written."""
    rest = _ORIGIN.sub("", url, count=1).partition("#")[0]
    return rest if rest.startswith("/") else "/" + rest


def parse_headers(lines: Iterable[str]) -> dict[str, str]:
    pairs = []
    for number, line in enumerate(lines, 1):
        name, colon, value = line.partition(":")
        if not colon:  # not quoted, since it may be a credential
            raise ValueError(f"header {number} has no colon, as in 'Name: value'")
        pairs.append((name.strip(), value.strip()))
    return fold_headers(pairs)


def check_utf8(data: memoryview, source: str) -> None:
    """Piece by piece, since the text of a whole file can take four times its size."""
    for piece in _WHOLE_CHARACTERS.finditer(data):
        decode_text(piece[0], source)


def undo_crlf(data: bytes) -> bytes:
    """Where every line ends in CRLF, that is the editor's doing. Mixed line ends are content."""
    return data.replace(b"\r\n", b"\n") if data.count(b"\r\n") == data.count(b"\n") else data
