"""JSON in and out, with numbers kept exact."""

import json
import re
from decimal import Decimal
from itertools import islice
from typing import Any

import msgspec

MAX_DEPTH = 64

_ALL_BUT_MARKS = bytes({*range(256)} - {*b",[{"})
# The closing quote is optional, so that an unfinished string is scanned once, and not again from each quote in it.
_STRING_OR_MARK = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|([,\[{])', re.DOTALL)
_decoder = msgspec.json.Decoder(float_hook=Decimal)
encode = msgspec.json.Encoder(decimal_format="number").encode


def decode(data: bytes | str) -> Any:
    """Raises ValueError for anything but JSON of bounded depth."""
    try:
        value = _decoder.decode(data)
    except (RecursionError, ArithmeticError):
        raise ValueError(f"JSON is nested deeper than {MAX_DEPTH} levels, or holds an absurd number") from None
    few_brackets = isinstance(data, bytes) and data.count(b"{") + data.count(b"[") <= MAX_DEPTH
    if not few_brackets and _too_deep(value):
        raise ValueError(f"JSON is nested deeper than {MAX_DEPTH} levels")
    return value


def decode_unambiguous(data: bytes) -> Any:
    """Also refuses a repeated key, which two parsers may read differently."""
    value = decode(data)
    again = encode(value)
    # Decoding keeps only one of two equal keys. In JSON without escapes, every quote starts or ends a string, so a
    # dropped key shows as fewer quotes after encoding again. The slow parser runs only if that cannot be ruled out.
    if again != data and (b"\\" in data or data.count(b'"') != again.count(b'"')):
        json.loads(data, object_pairs_hook=_refuse_repeats)
    return value


def decode_or_text(data: bytes) -> Any:
    try:
        return decode(data)
    except ValueError:
        return data.decode(errors="replace")


def has_more_values(data: bytes, limit: int) -> bool:
    """Whether parsing would build more than about `limit` values. This builds none."""
    if len(data.translate(None, _ALL_BUT_MARKS)) <= limit:
        return False
    # Each comma and opening bracket comes before a value, unless it is inside a string. Only a slower scan can tell.
    marks = (token for token in _STRING_OR_MARK.finditer(data) if token[1])
    return any(islice(marks, limit, None))


def pretty(value: object) -> str:
    return msgspec.json.format(encode(value), indent=2).decode()


def pick(value: Any, path: str) -> Any:
    """The value at a dotted path, or None. The path `.` is the value itself."""
    for name in filter(None, path.split(".")):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def exact_rows(page: bytes | memoryview, path: str) -> list[msgspec.Raw]:
    """Views of each row in the array at a dotted path. Raises ValueError if there is none."""
    return _exact(page, path, list[msgspec.Raw])  # type: ignore[no-any-return]


def exact_part(document: bytes, path: str) -> bytes:
    return bytes(_exact(document, path, msgspec.Raw))


def _exact(document: bytes | memoryview, path: str, kind: Any) -> Any:
    """Decodes only the value at a dotted path, in one pass and without a copy."""
    names = [name for name in path.split(".") if name]
    for name in reversed(names):
        kind = msgspec.defstruct("Holder", [("inner", kind)], rename={"inner": name})
    try:
        value = msgspec.json.decode(document, type=kind)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    for _ in names:
        value = value.inner
    return value


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    seen = set()
    for name, _ in pairs:
        if name in seen:
            raise ValueError(f"the JSON key {name[:64]!r} appears twice")
        seen.add(name)


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if type(child) is dict or type(child) is list
        ]
    return bool(level)
