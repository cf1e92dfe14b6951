"""Walking a JSON file without building it, since a parsed file can take thirty times its size."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import cache
from typing import Any, TypedDict, TypeVar

import msgspec
from msgspec import Raw, Struct, structs

from wsctl.jsontext import MAX_DEPTH
from wsctl.offline.captures.saved import check_utf8
from wsctl.providers.signing import MAX_BODY

MAX_FIELD = 256 * 1024
NULL = Raw(b"null")

_MAX_TEXT = 7 * MAX_BODY  # One byte of a body takes at most six in JSON.
_TOO_DEEP = f"JSON is nested deeper than {MAX_DEPTH} levels"
_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_FILLED_CONTAINER = re.compile(rb"[\[{]\s*+[^]}]")
_MANY_BRACKETS = re.compile(rb"(?:[^[{]*+[\[{]){%d}" % (MAX_DEPTH + 1))

S = TypeVar("S", bound=Struct)


def checked(data: memoryview, source: str) -> Raw:
    """Raises ValueError for anything but JSON of bounded depth. The other functions here rely on that."""
    check_utf8(data, source)
    if bytes(data[: len(BOM_UTF8)]) == BOM_UTF8:  # Files that were joined with `cat` can have a BOM on any line.
        data = data[len(BOM_UTF8) :]
    try:
        value = msgspec.json.decode(data, type=Raw)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if _MANY_BRACKETS.match(data) and not _item().fullmatch(memoryview(value)):
        raise ValueError(_TOO_DEEP)
    return value


def is_array(value: Raw) -> bool:
    return memoryview(value)[0] == ord("[")


def is_object(value: Raw) -> bool:
    return memoryview(value)[0] == ord("{")


def is_text(value: Raw) -> bool:
    return memoryview(value)[0] == ord('"')


def is_filled_container(value: Raw) -> bool:
    return bool(_FILLED_CONTAINER.match(memoryview(value)))


def items(array: Raw) -> Iterator[Raw]:
    """msgspec would build a list of all the items, which can be larger than the file."""
    view = memoryview(array)
    for item in _item().finditer(view, 1, len(view) - 1):
        yield Raw(view[item.start() : item.end()])


def members(value: Raw, *names: str) -> dict[str, Raw]:
    """Picks the named members of an object. Any other value has none."""
    return _members_decoder(names).decode(value) if is_object(value) else {}


def read(value: Raw, form: type[S], strict: bool = True) -> S:
    """Each field is limited to MAX_FIELD, unless `form` declares it as Raw."""
    if len(value) > MAX_FIELD:
        built = (field.encode_name for field in structs.fields(form) if field.type is not Raw)
        for name, member in members(value, *built).items():
            if len(member) > MAX_FIELD:
                raise ValueError(f"`{name}` is larger than the limit of {MAX_FIELD // 1024} KiB")
    return msgspec.json.decode(value, type=form, strict=strict)


def text(value: Raw) -> str | None:
    """Returns None if the value is not a string, or is too long to be a body."""
    return msgspec.json.decode(value, type=str) if is_text(value) and len(value) <= _MAX_TEXT else None


@cache
def _members_decoder(names: tuple[str, ...]) -> msgspec.json.Decoder[dict[str, Raw]]:
    shape: Any = TypedDict("Members", dict.fromkeys(names, Raw), total=False)  # type: ignore[misc]
    return msgspec.json.Decoder(shape)


@cache
def _item() -> re.Pattern[bytes]:
    """Matches one value of valid JSON that is within the limit on depth."""
    nested = b"(?!)"
    for _ in range(MAX_DEPTH):
        nested = rb'[\[{](?:[^][{}"]++|%b|%b)*+[]}]' % (_STRING, nested)
    return re.compile(rb'%b|%b|[^][{}",\s]++' % (nested, _STRING))
