"""HTTP/1 requests as a proxy or `nc` dumps them, and as an editor leaves them.

A strict parser would refuse these files. Here the stated length decides which line ends the body had.
"""

import re
from collections.abc import Iterator

from wsctl.offline.captures.saved import SavedRequest, parse_headers, target, undo_crlf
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


def requests(data: bytes) -> Iterator[SavedRequest]:
    """Responses and log lines between the requests are passed over."""
    at = 0
    while line := _REQUEST_HERE.match(data, at) or REQUEST_LINE.search(data, at):
        blank = _END_OF_HEAD.search(data, line.end() - 1, line.end() + MAX_HEAD)
        if blank is None or blank.end() == line.end() + MAX_HEAD:
            raise ValueError(f"the headers are larger than the limit of {MAX_HEAD // 1024} KiB")
        head = re.sub(rb"\r?\n[ \t]+", b" ", data[line.end() : blank.start()]).decode("latin-1")
        headers = parse_headers(head.split("\n") if head else ())
        path = target(line[2].decode(errors="replace"))
        saved = SavedRequest(Request(path, headers, b"", method=line[1].decode()))
        at = _read_body(saved, data, blank.end())
        yield saved


def _read_body(saved: SavedRequest, data: bytes, start: int) -> int:
    """Fills in `saved`, and returns where the body ends."""
    headers = saved.request.headers
    # Some proxies join the chunks and keep the header.
    if "chunked" in headers.get("transfer-encoding", "").lower() and _CHUNK_SIZE.match(data, start):
        return _read_chunks(saved, data, start)
    if "content-length" not in headers:
        end = _next_message(data, start, len(data))
        saved.request.body = undo_crlf(data[start:end].rstrip(b"\r\n"))
        saved.caveat = "Without Content-Length, a raw request cannot hold the body's exact line ends."
        return end
    if not (stated := re.fullmatch(r"([0-9]{1,12})(?:, ?\1)*", headers["content-length"])):
        raise ValueError("Content-Length is not one number")
    size = int(stated[1])
    if found := _sized_body(data, start, size, _AFTER_BODY):
        saved.request.body, end = found
        return end
    if (left := _next_message(data, start, len(data)) - start) < size:
        saved.flaw = f"its body is cut short, at {left} of the {size} bytes in Content-Length"
        return start
    saved.request.body = data[start : start + size]
    saved.caveat = f"Text follows the {size} bytes of Content-Length, so the body may have been edited."
    return start + size


def _read_chunks(saved: SavedRequest, data: bytes, at: int) -> int:
    body, count = bytearray(), 0
    while line := _CHUNK_SIZE.match(data, at):
        if not (size := int(line[1], 16)):
            saved.request.body = bytes(body)
            return line.end()
        if not (found := _sized_body(data, line.end(), size, _AFTER_CHUNK)):
            break
        chunk, at = found
        body += chunk
        count += 1
    saved.flaw = f"chunk {count + 1} of its body is cut short, or is not of its stated size"
    return at


def _next_message(data: bytes, start: int, limit: int) -> int:
    return found.start() if (found := _NEXT_MESSAGE.search(data, start, limit)) else limit


def _sized_body(data: bytes, start: int, size: int, after: re.Pattern[bytes]) -> tuple[bytes, int] | None:
    """Finds a body of `size` bytes that is followed by `after`. Returns the body, and where `after` ends."""
    end = start + size
    if end <= len(data) and data[end - 1 : end + 1] != b"\r\n" and (rest := after.match(data, end)):
        return data[start:end], rest.end()
    if size > MAX_BODY:
        return None
    # An editor may have changed the line ends, so try each kind.
    window = data[start : _next_message(data, start, end + size)]
    for line_end in (b"\n", b"\r\n"):
        body = _LINE_END.sub(line_end, window)[:size]
        last_line = len(window) - len(window.split(b"\n", body.count(b"\n"))[-1])
        end = start + last_line + len(body.rpartition(b"\n")[2])
        if len(body) == size and (rest := after.match(data, end)):
            return body, rest.end()
    return None
