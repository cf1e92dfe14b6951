"""The changes that commonly break a signature, each with the way to undo it and the fix."""

import base64
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from wsctl.offline.captures import charsets, proxies, serialisers
from wsctl.offline.captures.capture import Capture
from wsctl.providers.signing import Trust

_RAW_BYTES = "Verify the raw bytes of the request, before anything parses, trims or stores them."
_BASE64 = "The body is the base64 of what was signed. Decode it first, as when a gateway sets isBase64Encoded."
_STORE_BY_ID = "Store each secret under the key id that the provider gave with it."
_AS_ISSUED = "Both sides must use the secret exactly as it was issued: all of it, as UTF-8 text."


class Signed(NamedTuple):
    """The inputs of a signature. A binary key is held as text with surrogate escapes."""

    secret: str
    path: str
    timestamp: str
    body: bytes


class Change(NamedTuple):
    cause: str
    field: str
    undo: Callable[[Any], Any]
    """Turns the field as it was checked into the field as it was signed, or raises ValueError."""
    describe: Callable[[Any, Any], str]
    """Given both values, says what happened and what to do."""


def likely_changes(capture: Capture, trust: Trust, checked: Signed) -> Iterator[Change]:
    """The smallest changes come first, since undoing a larger one may undo a smaller one too."""
    scheme = capture.provider.scheme
    for key in trust.keys.values():
        detail = f"It was signed with the key {key.id}, and its header names another. {_STORE_BY_ID}"
        yield Change("wrong_key", "secret", _always(key.secret), _always(detail))
    yield from _whitespace()
    yield Change("body_base64", "body", _from_base64, _always(_BASE64))
    for how, undo in charsets.conversions(checked.body):
        detail = f"The body was signed as UTF-8, and then {how} or a charset like it. {_RAW_BYTES}"
        yield Change("body_encoding", "body", undo, _always(detail))
    yield Change("timestamp_unit", "timestamp", lambda stamp: stamp[:-3], _describe_unit)
    yield Change("timestamp_unit", "timestamp", lambda stamp: stamp + "000", _describe_unit)
    if scheme.symmetric:
        yield from _key_encodings(checked.secret, scheme.example_key.secret)
    if scheme.signs_path:
        known = filter(None, (capture.request.path, *trust.paths))
        for path in proxies.earlier_paths(known, capture.request.headers, capture.provider.name):
            yield Change("path_mismatch", "path", _always(path), _describe_path)
    for style in serialisers.styles(checked.body, capture.provider):
        detail = f"The JSON was parsed and written again: it was signed with {style}. {_RAW_BYTES}"
        yield Change("body_reserialized", "body", style.write, _always(detail))


def _always(value: str) -> Callable[..., str]:
    return lambda *_: value


def _whitespace() -> Iterator[Change]:
    def undo(bom: bytes, line_end: bytes | None, ending: bytes | None, body: bytes) -> bytes:
        core = body.removeprefix(BOM_UTF8)
        core = core if ending is None else core.strip()
        return bom + (re.sub(rb"\r*\n", line_end, core) if line_end else core) + (ending or b"")

    for traits in product((b"", BOM_UTF8), (None, b"\n", b"\r\n"), (b"", None, b"\n", b"\r\n")):
        yield Change("body_whitespace", "body", partial(undo, *traits), _describe_whitespace)


def _describe_whitespace(checked: bytes, signed: bytes) -> str:
    def traits(body: bytes) -> dict[str, bool]:
        return {
            "a BOM": body.startswith(BOM_UTF8),
            "CRLF line ends": b"\r\n" in body.strip(),
            "a final newline": body.endswith(b"\n"),
        }

    was = traits(signed)
    changes = [f"{'gained' if has else 'lost'} {trait}" for trait, has in traits(checked).items() if has != was[trait]]
    change = " and ".join(changes) or "gained or lost whitespace"
    return f"The body has {change} since it was signed. {_RAW_BYTES}"


def _from_base64(text: bytes) -> bytes:
    """Accepts either alphabet, with or without padding, quotes and line breaks."""
    bare = b"".join(text.split()).strip(b'"').rstrip(b"=")
    return base64.b64decode(bare + b"=" * (-len(bare) % 4), b"-_", validate=True)


def _describe_unit(sent: str, signed: str) -> str:
    return f"The header says {sent}, and {signed} was signed. Pass the timestamp on as text, unconverted."


def _describe_path(checked: str, signed: str) -> str:
    return (
        f"It was signed for the path {signed}, not {checked}. Verify against the path that the provider "
        f"calls: `--signed-path '{signed}'` here, and --callback-path in the profile."
    )


def _key_encodings(secret: str, example: str) -> Iterator[Change]:
    def prefix(key: str) -> str:
        return match[0] if (match := re.match(r"[A-Za-z]+_", key)) else ""

    whole = secret.encode(errors="surrogateescape")
    bare = whole[len(prefix(secret)) :]
    keys = {
        "without its prefix": bare,
        f"with the prefix {prefix(example)} added": prefix(example).encode() + whole,
        "with a final newline": whole + b"\n",
        "with a final CRLF": whole + b"\r\n",
        "with a final carriage return": whole + b"\r",
        "with a final space": whole + b" ",
        "with a final tab": whole + b"\t",
        "with a leading space": b" " + whole,
        "with a space on each side": b" %b " % whole,
        "with a BOM": BOM_UTF8 + whole,
        "in double quotes": b'"%b"' % whole,
        "in single quotes": b"'%b'" % whole,
        "without the whitespace or quotes around it": whole.strip(b"\"' \t\r\n"),
        "base64-encoded": base64.b64encode(whole),
        "hex-encoded": whole.hex().encode(),
    }
    decoders: dict[str, Callable[[bytes], bytes]] = {
        "base64-decoded": _from_base64,
        # Python's decoder skips characters outside its alphabet.
        "leniently base64-decoded": lambda text: base64.b64decode(text + b"=="),
        "hex-decoded": lambda text: bytes.fromhex(text.decode().removeprefix("0x")),
    }
    for how, decode in decoders.items():
        for which, text in (("", whole), ("without its prefix and ", bare)):
            with suppress(ValueError):
                keys[which + how] = decode(text)
    for how, key in keys.items():
        detail = f"It was signed with the key {how}. {_AS_ISSUED}"
        yield Change("key_encoding", "secret", _always(key.decode(errors="surrogateescape")), _always(detail))
