"""The ways in which common serialisers write one JSON value. Numbers keep their digits throughout."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

import msgspec
from msgspec.json import format as reformat

from wsctl import jsontext
from wsctl.providers import PROVIDERS
from wsctl.providers.provider import Provider

_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
_MAX_VALUES = 50_000
_NOT_ASCII = "\x80-\U0010ffff"
_SEPARATORS = "\u2028\u2029"


def _escaper(characters: str, digits: str = "x", slash: bool = False) -> Callable[[str], str]:
    # Existing escapes and the + of an exponent are matched only so that they stay unchanged.
    escaped = r'\\[^"]' if '"' in characters else r"\\."
    singles = characters.replace('"', "")
    pattern = rf'\\u(00[01].)|({escaped}|\d[eE]\+\d+[,\]}}])|\\"|[{singles}]'

    def escape(match: re.Match[str]) -> str:
        if match[2]:
            return match[2]
        units = match[1] or match[0][-1].encode("utf-16-be").hex(" ", 2)
        return "".join(f"\\u{int(unit, 16):04{digits}}" for unit in units.split())

    return lambda text: re.sub(pattern, escape, text.replace("/", "\\/") if slash else text)


def _indented(text: bytes, indent: bytes, line_end: bytes = b"\n") -> bytes:
    if indent.startswith(b" "):
        return reformat(text, indent=len(indent)).replace(b"\n", line_end)
    return re.sub(rb"\n( *)", lambda line: line_end + indent * len(line[1]), reformat(text, indent=1))


def _as_jackson(text: bytes) -> bytes:
    """Jackson puts a space before each colon, and keeps arrays on one line."""
    gaps = [b"\n"]

    def space(token: re.Match[bytes]) -> bytes:
        mark = token[0]
        if mark == b"{":
            gaps.append(max(gaps, key=lambda gap: (gap != b" ", len(gap))) + b"  ")
        elif mark == b"[":
            gaps.append(b" ")
        elif mark in b"]}":
            return gaps.pop().removesuffix(b"  ") + mark
        elif mark != b",":
            return {b":": b" : ", b"{}": b"{ }", b"[]": b"[ ]"}.get(mark, mark)
        return mark + gaps[-1]

    return re.sub(_STRING + rb"|\{\}|\[\]|[][{},:]", space, text)


# Sorting a JSON object destroys the order that was signed. The order in the provider's document may undo that.
_DOCUMENTED = {provider: f"its keys in {provider.title}'s order" for provider in PROVIDERS.values()}
_ORDERS: dict[str, Callable[[Collection[str]], list[str]]] = {
    "": list,
    **{name: provider.fixtures.in_documented_order for provider, name in _DOCUMENTED.items()},
    "sorted keys": sorted,
    "its keys sorted by length": partial(sorted, key=lambda key: (len(key), key)),  # jsonb, MySQL
    "its keys reversed": lambda keys: list(keys)[::-1],
}
_ESCAPES: dict[str, Callable[[str], str]] = {
    "no needless escapes": str,
    "\\/ for slashes": _escaper(_SEPARATORS, slash=True),
    "\\uxxxx for what is not ASCII": _escaper("\x7f" + _NOT_ASCII),
    "upper-case \\uXXXX for what is not ASCII": _escaper(_NOT_ASCII, "X"),
    "PHP's escapes (\\/ and \\uxxxx)": _escaper(_NOT_ASCII, slash=True),
    "\\/ and upper-case \\uXXXX": _escaper(_NOT_ASCII, "X", slash=True),
    "Go's escapes (<, > and &)": _escaper("<>&" + _SEPARATORS),
    "Go's escapes (<, > and &), in ASCII": _escaper("<>&" + _NOT_ASCII),
    "Gson's escapes (<, >, &, = and ')": _escaper("<>&='" + _SEPARATORS),
    ".NET's escapes (<, >, &, +, quotes and what is not ASCII)": _escaper("<>&+'`\"\x7f" + _NOT_ASCII, "X"),
    "line separators escaped": _escaper("\x85" + _SEPARATORS),
    "upper-case escapes for control characters": _escaper("\0", "X"),
}
_LAYOUTS: dict[str, Callable[[bytes], bytes]] = {
    "no spaces": bytes,
    "a space after each comma and colon": lambda text: reformat(text, indent=0),
    **{f"an indent of {width}": partial(_indented, indent=b" " * width) for width in (2, 4, 3, 1)},
    "an indent of a tab": partial(_indented, indent=b"\t"),
    "an indent of 2 and CRLF": partial(_indented, indent=b"  ", line_end=b"\r\n"),
    "an indent of 4 and CRLF": partial(_indented, indent=b"    ", line_end=b"\r\n"),
    "a space after each colon": lambda text: _indented(text, b"", b""),
    "Jackson's indentation": _as_jackson,
}


class Style(NamedTuple):
    """Names from the tables above. An empty name leaves that trait as it is."""

    layout: str
    escapes: str = ""
    order: str = ""
    ending: str = ""

    def __str__(self) -> str:
        *traits, last = filter(None, self)
        return f"{', '.join(traits)} and {last}" if traits else last

    def write(self, body: bytes) -> bytes:
        """Raises ValueError unless the body is JSON."""
        text = _LAYOUTS[self.layout](_compact(body, self.order, self.escapes))
        return text + b"\n" if self.ending else text


def styles(body: bytes, provider: Provider) -> Iterator[Style]:
    """The styles that make a difference to this body, the likeliest first."""
    traits: dict[int, tuple[str, str]] = {}
    others = set(_DOCUMENTED.values()) - {_DOCUMENTED[provider]}
    seen = set()
    with suppress(ValueError):
        for order in _ORDERS:
            if order not in others and (digest := hash(_ordered(body, order))) not in seen:
                seen.add(digest)
                for escapes in _ESCAPES if order else ("", *_ESCAPES):
                    traits.setdefault(hash(_compact(body, order, escapes)), (escapes, order))
    for ending, layout, (escapes, order) in product(("", "a final newline"), _LAYOUTS, traits.values()):
        yield Style(layout, escapes, order, ending)


@lru_cache(maxsize=8)
def _compact(body: bytes, order: str, escapes: str) -> bytes:
    if not escapes:
        return reformat(_unwrapped(body), indent=-1)
    return _ESCAPES[escapes](_ordered(body, order)).encode()


@lru_cache(maxsize=len(_ORDERS))
def _ordered(body: bytes, order: str) -> str:
    def arrange(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: fields[key] for key in _ORDERS[order](fields)}

    value = json.loads(_unwrapped(body), object_hook=arrange, parse_int=msgspec.Raw, parse_float=msgspec.Raw)
    return msgspec.json.encode(value).decode()


@lru_cache(maxsize=1)
def _unwrapped(body: bytes) -> bytes:
    """Removes a BOM and the quotes of a second serialisation, and checks the depth and the size."""
    body = body.decode("utf-8-sig").encode()
    if isinstance(inner := _parsed(body), str):
        body = inner.encode()
        _parsed(body)
    return body


def _parsed(body: bytes) -> Any:
    # Indenting many small values that are deeply nested makes a body a hundred times its size.
    if jsontext.has_more_values(body, _MAX_VALUES):
        raise ValueError("too many values to write again")
    return jsontext.decode(body)
