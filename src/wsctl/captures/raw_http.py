"""HTTP/1 requests as a proxy or `nc` dumps them, and as an editor leaves them.

A strict parser would refuse these files. Here the stated length decides which line ends the body had.
"""

import re
from collections.abc import Iterator

from wsctl.captures.entry import SavedRequest, parse_headers, target, undo_crlf
from wsctl.providers.signing import MAX_BODY, Request

MAX_HEAD = 64 * 1024

_REQUEST = rb"([A-Z]{3,7}) (\S{1,8192}) HTTP/\d(?:\.\d)?[ \t]*\r?\n"
REQUEST_LINE = re.compile(rb"^[ \t]{0,64}" + _REQUEST, re.MULTILINE)
_REQUEST_HERE = re.compile(_REQUEST)
_NEXT_MESSAGE = re.compile(rb"^(?:%b|HTTP/\d(?:\.\d)? \d{3})" % _REQUEST, re.MULTILINE)
_END_OF_HEAD = re.compile(rb"\n\r?\n|\n?\Z")
_AFTER_BODY = re.compile(rb"\s*+(?=\Z|%b|HTTP/\d)" % _REQUEST)
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,8})[ \t]*(?:;[^\n]{0,256})?(?:\r?\n|\Z)")
_AFTER_CHUNK = re.compile(rb"\r?\n(?=%b)" % _CHUNK_SIZE.pattern)
_LINE_END = re.compile(rb"\r?\n")


def entries(data: bytes) -> Iterator[SavedRequest]:
    """Responses and log lines between the requests are passed over."""
    at = 0
    while line := _REQUEST_HERE.match(data, at) or REQUEST_LINE.search(data, at):
        blank = _END_OF_HEAD.search(data, line.end() - 1, line.end() + MAX_HEAD)
        if blank is None or blank.end() == line.end() + MAX_HEAD:
            raise ValueError(f"the headers are larger than the limit of {MAX_HEAD // 1024} KiB")
        head = re.sub(rb"\r?\n[ \t]+", b" ", data[line.end() : blank.start()]).decode("latin-1")
        headers = parse_headers(head.split("\n") if head else ())
        path = target(line[2].decode(errors="replace"))
        entry = SavedRequest(Request(path, headers, b"", method=line[1].decode()))
        at = _read_body(entry, data, blank.end())
        yield entry


def _read_body(entry: SavedRequest, data: bytes, start: int) -> int:
    """Fills in the entry, and returns where the body ends."""
    headers = entry.request.headers
    # Some proxies join the chunks and keep the header.
    if "chunked" in headers.get("transfer-encoding", "").lower() and _CHUNK_SIZE.match(data, start):
        return _read_chunks(entry, data, start)
    if "content-length" not in headers:
        return _read_unframed(entry, data, start)
    if not (stated := re.fullmatch(r"([0-9]{1,12})(?:, ?\1)*", headers["content-length"])):
        raise ValueError("Content-Length is not one number")
    size = int(stated[1])
    if fitted := _fit(data, start, size, _AFTER_BODY):
        entry.request.body, end = fitted
        return end
    if (left := _next_message(data, start, len(data)) - start) < size:
        entry.flaw = f"its body is cut short, at {left} of the {size} bytes in Content-Length"
        return start
    entry.request.body = data[start : start + size]
    entry.caveat = f"Text follows the {size} bytes of Content-Length, so the body may have been edited."
    return start + size


def _read_chunks(entry: SavedRequest, data: bytes, at: int) -> int:
    body, count = bytearray(), 0
    while line := _CHUNK_SIZE.match(data, at):
        if not (size := int(line[1], 16)):
            entry.request.body = bytes(body)
            return line.end()
        if not (fitted := _fit(data, line.end(), size, _AFTER_CHUNK)):
            break
        chunk, at = fitted
        body += chunk
        count += 1
    entry.flaw = f"chunk {count + 1} of its body is cut short, or is not of its stated size"
    return at


def _read_unframed(entry: SavedRequest, data: bytes, start: int) -> int:
    end = _next_message(data, start, len(data))
    entry.request.body = undo_crlf(data[start:end].rstrip(b"\r\n"))
    entry.caveat = "Without Content-Length, a raw request cannot hold the body's exact line ends."
    return end


def _next_message(data: bytes, start: int, limit: int) -> int:
    return found.start() if (found := _NEXT_MESSAGE.search(data, start, limit)) else limit


def _fit(data: bytes, start: int, size: int, after: re.Pattern[bytes]) -> tuple[bytes, int] | None:
    """`size` bytes that `after` follows, and its end: as they stand, or else with LF, or with CRLF."""
    end = start + size
    if end <= len(data) and data[end - 1 : end + 1] != b"\r\n" and (rest := after.match(data, end)):
        return data[start:end], rest.end()
    if size > MAX_BODY:
        return None
    window = data[start : _next_message(data, start, end + size)]
    for line_end in (b"\n", b"\r\n"):
        body = _LINE_END.sub(line_end, window)[:size]
        last_line = len(window) - len(window.split(b"\n", body.count(b"\n"))[-1])
        end = start + last_line + len(body.rpartition(b"\n")[2])
        if len(body) == size and (rest := after.match(data, end)):
            return body, rest.end()
    return None
