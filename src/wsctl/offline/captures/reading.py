"""From files, folders and stdin to captures. The form is recognised by content."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from wsctl.errors import InputError
from wsctl.files import MIB, open_input, read_bytes, too_large
from wsctl.offline.captures import curl, json_forms, json_views, raw_http
from wsctl.offline.captures.capture import Capture, source_name
from wsctl.offline.captures.saved import SavedRequest, UnknownForm, check_utf8, parse_headers
from wsctl.providers import PROVIDERS, recognise
from wsctl.providers.provider import Provider
from wsctl.providers.signing import MAX_BODY, Request

MAX_DOCUMENT = 64 * MIB
BLOCK = MIB // 2

_JSON = re.compile(rb"\s*+(?:\{|\[\s*+[][{])")
_BLANK = re.compile(rb"\s*+\Z")
_LINE = re.compile(rb"^.*+", re.MULTILINE)
_FIRST_LINE = re.compile(rb"\s*+([^\n]*+)\s*+")
_BETWEEN_OBJECTS = re.compile(rb"\n\}(?=\s*\n\{)")
_FENCED = re.compile(rb"\s*+```\w*\r?\n(.*)```\s*+\Z", re.DOTALL)
_FORMS = (
    "wsctl reads its own JSON, raw HTTP, cURL, HAR, and the JSON of ngrok, webhook.site and AWS. "
    "For a body alone, use `wsctl verify --body FILE -H 'Name: value'`."
)


class Part(Struct):
    """A whole file or a run of JSON lines, which any process can parse on its own."""

    name: str
    data: bytes | bytearray
    first_line: int = 0
    """0 for a whole file."""
    in_folder: bool = False


class CaptureReader:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self.skipped = 0  # Requests that are not webhooks.
        self.ignored: list[str] = []  # Files in folders that are not captures.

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
        for source, saved in self._requests(part):
            request = saved.request
            provider = recognise(request.headers) or PROVIDERS.get(saved.provider or "")
            if provider is None:
                self.skipped += 1
            elif saved.oversized or len(request.body) > MAX_BODY:
                raise too_large(f"The body in {source}", MAX_BODY)
            elif saved.flaw:
                hint = "Save the request again in a form that keeps its body, such as raw HTTP."
                raise InputError(f"{source} cannot hold the exact bytes: {saved.flaw}.", hint, code="inexact")
            else:
                yield Capture(source, provider, request, saved.caveat, saved.path_caveat)

    def _requests(self, part: Part) -> Iterator[tuple[str, SavedRequest]]:
        source = part.name
        try:
            if not part.first_line:
                yield from _numbered(source, _document(source, memoryview(part.data)))
                return
            lines = (memoryview(part.data)[line.start() : line.end()] for line in _LINE.finditer(part.data))
            for number, line in enumerate(lines, part.first_line):
                source = f"{part.name}:{number}"
                if saved := json_forms.read_plain_line(line):
                    yield source, saved
                elif not _BLANK.match(line):
                    yield from _numbered(source, _json(source, line))
        except ValueError as problem:
            unknown = isinstance(problem, UnknownForm)
            if not (unknown and part.in_folder and part.first_line == 0):
                raise InputError(f"Cannot read {source}: {problem}.", _FORMS if unknown else None) from None
            self.ignored.append(source)


def from_body(path: Path, header_lines: list[str], assumed: Provider | None) -> Capture:
    """Every byte of the file is the body. The headers are written as for cURL's -H."""
    try:
        headers = parse_headers(os.fsencode(line).decode(errors="replace") for line in header_lines)
    except ValueError as problem:
        raise InputError(f"Cannot read -H: {problem}.") from None
    if not (provider := recognise(headers) or assumed):
        hint = "Pass each of the request's headers as -H 'Name: value'."
        raise InputError("These headers match no provider.", hint, code="nothing_to_verify")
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
    """A file may be one huge line, so it is read into one buffer and never copied."""
    data = bytearray(file.read(len(BOM_UTF8)).removeprefix(BOM_UTF8))
    _read_block(name, file, data)
    if _FIRST_LINE.fullmatch(data):
        _read_block(name, file, data)
    if not _has_json_lines(data):
        while len(data) <= MAX_DOCUMENT and (block := file.read(BLOCK)):
            data += block
        if len(data) > MAX_DOCUMENT:
            raise too_large(name, MAX_DOCUMENT, "A file with one JSON capture on each line can be of any size.")
        yield Part(name, data, in_folder=in_folder)
        return
    line = 1
    while data:
        yield Part(name, data, line)
        line += data.count(b"\n")
        data = bytearray()
        _read_block(name, file, data)


def _read_block(name: str, file: BinaryIO, data: bytearray) -> None:
    """Adds a block to `data`, and the rest of the block's last line."""
    data += file.read(BLOCK)
    start = data.rfind(b"\n") + 1
    while not data.endswith(b"\n") and (rest := file.readline(BLOCK)):
        data += rest
        if len(data) - start > MAX_DOCUMENT:
            raise too_large(f"A line of {name}", MAX_DOCUMENT)


def _has_json_lines(data: bytearray) -> bool:
    """Whether its first line is JSON by itself, and something follows."""
    first = _FIRST_LINE.match(data)
    if not first or first.end() == len(data) or not _JSON.match(data):
        return False
    try:
        return bool(msgspec.json.decode(memoryview(data)[: first.end()], type=msgspec.Raw))
    except (ValueError, RecursionError):
        return False


def _document(source: str, data: memoryview) -> Iterator[SavedRequest]:
    if fenced := _FENCED.match(data):  # Text from a chat or a ticket may be in a Markdown fence.
        data = data[fenced.start(1) : fenced.end(1)]
    if _JSON.match(data):
        start = 0  # `jq .` prints several objects, one after another.
        for end in chain(map(re.Match.end, _BETWEEN_OBJECTS.finditer(data)), [len(data)]):
            yield from _json(source, data[start:end])
            start = end
    elif curl.COMMAND.match(data):
        check_utf8(data, source)
        yield from curl.requests(bytes(data))
    elif raw_http.REQUEST_LINE.search(data):
        yield from raw_http.requests(bytes(data))
    elif curl.TRACE.search(data):
        raise ValueError(
            "this is what `curl -v` or `--trace` prints, which does not hold the exact body. Save the curl command "
            "itself instead, or pass the body's file as --body and each header as -H"
        )
    elif not _BLANK.match(data):
        check_utf8(data, source)
        raise UnknownForm("it starts with neither JSON nor `curl`, and has no HTTP request line")


def _json(source: str, data: memoryview) -> Iterator[SavedRequest]:
    return json_forms.requests(json_views.checked(data, source))


def _numbered(source: str, requests: Iterator[SavedRequest]) -> Iterator[tuple[str, SavedRequest]]:
    first = list(islice(requests, 2))
    for number, saved in enumerate(chain(first, requests), 1):
        yield f"{source}#{number}" if len(first) > 1 else source, saved
