"""One saved webhook, and wsctl's own format for it."""

from binascii import b2a_base64
from pathlib import Path

from msgspec import Struct

from wsctl import jsontext
from wsctl.providers.provider import Provider
from wsctl.providers.signing import Request
from wsctl.redaction import inert_json
from wsctl.times import rfc3339


class Capture(Struct, gc=False):
    source: str
    provider: Provider
    request: Request
    caveat: str | None = None
    """How saving may have changed the body. It is shown only if the signature fails."""
    path_caveat: str | None = None
    """How saving may have changed the path."""


def source_name(path: Path) -> str:
    return "stdin" if str(path) == "-" else str(path).encode(errors="replace").decode()


def capture_line(provider: Provider, request: Request) -> str:
    try:
        body = {"body": request.body.decode()}
    except UnicodeDecodeError:
        body = {"body_base64": b2a_base64(request.body, newline=False).decode()}
    fields = {
        "provider": provider.name,
        "method": request.method,
        "path": request.path,
        "headers": provider.scheme.spell(request.headers),
        **body,
        "received_at": rfc3339(request.received_at),
    }
    return inert_json(jsontext.encode(fields).decode()) + "\n"
