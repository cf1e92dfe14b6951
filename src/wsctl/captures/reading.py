"""From files, folders and stdin to captures. The form is recognised by content."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from wsctl import jsontext
from wsctl.captures import curl, json_forms, raw_http
from wsctl.captures.capture import Capture, source_name
from wsctl.captures.entry import Entry, UnknownForm, parse_headers
from wsctl.errors import InputError
from wsctl.files import MIB, decode_text, open_input, read_bytes
from wsctl.providers import PROVIDERS, recognise
from wsctl.providers.provider import Provider
from wsctl.providers.signing import MAX_BODY, Request

MAX_DOCUMENT = 64 * MIB
BLOCK = MIB // 2

_JSON = re.compile(rb"\s*+(?:\{|\[\s*+[][{])")
_BETWEEN_OBJECTS = re.compile(rb"(?<=\n\})\s*\n(?=\{)")
_FENCED = re.compile(rb"```\w*\r?\n(.*)```\Z", re.DOTALL)
_FORMS = (
    "wsctl reads its own JSON, raw HTTP, cURL, HAR, and the JSON of ngrok, webhook.site and AWS. "
    "For a body alone, use `wsctl verify --body FILE -H 'Name: value'`."
)


class Part(Struct):
    """What can be parsed on its own, in any process: a whole file, or a run of JSON lines."""

    name: str
    data: bytes
    first_line: int = 0
    """0 for a whole file."""
    in_folder: bool = False


class CaptureReader:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self.skipped = 0
        """How many requests were no webhooks."""
        self.ignored: list[str] = []
        """The files in folders that are no captures."""

    def __iter__(self) -> Iterator[Capture]:
        for part in self.parts():
            yield from self.captures(part)

    def parts(self) -> Iterator[Part]:
        for given in self._paths:
            in_folder = str(given) != "-" and given.is_dir()
            for path in _walk(given) if in_folder else [given]:
                with open_input(path) as file:
                    yield from _split(source_name(path), file, in_folder)

    def captures(self, part: Part) -> Iterator[Capture]:
        for source, entry in self._entries(part):
            request = entry.request
            provider = recognise(request.headers) or PROVIDERS.get(entry.provider or "")
            if provider is None:
                self.skipped += 1
            elif entry.flaw:
                hint = "Save the request again in a form that keeps its body, such as raw HTTP."
                raise InputError(f"{source} cannot hold the exact bytes: {entry.flaw}.", hint, code="inexact")
            elif len(request.body) > MAX_BODY:
                raise _too_large(f"The body in {source}", MAX_BODY)
            else:
                yield Capture(source, provider, request, entry.caveat)

    def _entries(self, part: Part) -> Iterator[tuple[str, Entry]]:
        source = part.name
        try:
            if not part.first_line:
                yield from _numbered(source, list(_document(source, part.data)))
                return
            for number, line in enumerate(part.data.split(b"\n"), part.first_line):
                source = f"{part.name}:{number}"
                if entry := json_forms.usual_entry(line):
                    yield source, entry
                elif line.strip():
                    yield from _numbered(source, list(_json(source, line)))
        except ValueError as problem:
            unknown = isinstance(problem, UnknownForm)
            if not (unknown and part.in_folder and part.first_line == 0):
                raise InputError(f"Cannot read {source}: {problem}.", _FORMS if unknown else None) from None
            self.ignored.append(source)


def from_body(path: Path, header_lines: list[str], assumed: Provider | None) -> Capture:
    """A file that is nothing but the body, to its last byte, and headers as cURL takes them."""
    try:
        headers = parse_headers(os.fsencode(line).decode(errors="replace") for line in header_lines)
    except ValueError as problem:
        raise InputError(f"Cannot read -H: {problem}.") from None
    if not (provider := recognise(headers) or assumed):
        hint = "Pass each of the request's headers as -H 'Name: value'."
        raise InputError("These headers are no provider's.", hint, code="nothing_to_verify")
    return Capture(source_name(path), provider, Request(None, headers, read_bytes(path, MAX_BODY)))


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _walk(path)


def _split(name: str, file: BinaryIO, in_folder: bool) -> Iterator[Part]:
    def block() -> bytes:
        data = file.read(BLOCK)
        if len(rest := file.readline(MAX_DOCUMENT)) == MAX_DOCUMENT:
            raise _too_large(f"A line of {name}", MAX_DOCUMENT)
        return data + rest

    data, following = block().removeprefix(BOM_UTF8), block()
    first, _, others = data.lstrip().partition(b"\n")
    if not (_is_json(first) and (following or others.strip())):
        data += following
        data += file.read(max(0, MAX_DOCUMENT + 1 - len(data)))
        if len(data) > MAX_DOCUMENT:
            raise _too_large(name, MAX_DOCUMENT, "A file with one JSON capture on each line can be of any size.")
        yield Part(name, data, in_folder=in_folder)
        return
    line = 1
    while data:
        yield Part(name, data, line)
        line += data.count(b"\n")
        data, following = following, block() if following else b""


def _is_json(line: bytes) -> bool:
    try:
        return bool(_JSON.match(line) and msgspec.json.decode(line, type=msgspec.Raw))
    except (ValueError, RecursionError):
        return False


def _document(source: str, data: bytes) -> Iterator[Entry]:
    if fenced := _FENCED.match(data.strip()):  # copied from a chat or a ticket
        data = fenced[1]
    if _JSON.match(data):
        for text in _BETWEEN_OBJECTS.split(data):  # as `jq .` prints several
            yield from _json(source, text)
    elif curl.COMMAND.match(data):
        decode_text(data, source)
        yield from curl.entries(data)
    elif raw_http.REQUEST_LINE.search(data):
        yield from raw_http.entries(data)
    elif decode_text(data, source).strip():
        raise UnknownForm("it starts with neither JSON nor `curl`, and has no HTTP request line")


def _json(source: str, data: bytes) -> Iterator[Entry]:
    # Files that were joined with `cat` have a BOM in the middle, which decode_text drops.
    return json_forms.entries(jsontext.decode(decode_text(data, source).encode()))


def _numbered(source: str, entries: list[Entry]) -> Iterator[tuple[str, Entry]]:
    for number, entry in enumerate(entries, 1):
        yield f"{source}#{number}" if len(entries) > 1 else source, entry


def _too_large(what: str, limit: int, hint: str | None = None) -> InputError:
    return InputError(f"{what} is larger than the limit of {limit // MIB} MiB.", hint, code="too_large")
