"""The request that a cURL command would send."""

import re
from collections.abc import Iterator

from wsctl.captures import shell
from wsctl.captures.entry import Entry, parse_headers, target, undo_crlf
from wsctl.providers.signing import Request

COMMAND = re.compile(rb"(?:\s*+#[^\n]*+)*+\s*+(?:[$>] )?curl(?:\.exe)?\s")

_SHORT = {b"H": b"--header", b"d": b"--data", b"X": b"--request", b"F": b"--form", b"T": b"--upload-file"}
_SHORT_WITH_VALUE = re.compile(rb"-[^-]*?([HdXFTAbcCDeEKmoruUwxyYz])(.*)", re.DOTALL)
_DATA = (b"--data", b"--data-ascii", b"--data-binary", b"--data-raw", b"--json")
_BUILT_BY_CURL = (b"--data-urlencode", b"--form", b"--form-string", b"--upload-file")
_WITH_VALUE = {
    *_SHORT.values(),
    *_DATA,
    *_BUILT_BY_CURL,
    *b"--url --user --user-agent --cookie --referer --proxy --output --max-time --connect-timeout".split(),
    *b"--resolve --connect-to --cacert --cert --key --retry --write-out".split(),
}


def entries(script: bytes) -> Iterator[Entry]:
    for_cmd = shell.for_cmd(script)
    for words in shell.commands(undo_crlf(script)):
        words = words[1:] if words[:1] in ([b"$"], [b">"]) else words
        if words[:1] in ([b"curl"], [b"curl.exe"]):
            entry = _entry(list(_options(words[1:])))
            entry.caveat = _caveat(entry.request.body, for_cmd)
            yield entry


def _options(words: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """The options that have a value, by their long names."""
    rest = iter(words)
    for word in rest:
        if word in _WITH_VALUE:
            yield word, next(rest, b"")
        elif short := _SHORT_WITH_VALUE.fullmatch(word):
            yield _SHORT.get(short[1], b""), short[2] or next(rest, b"")
        elif not word.startswith(b"-"):
            yield b"--url", word


def _entry(options: list[tuple[bytes, bytes]]) -> Entry:
    def texts(wanted: bytes) -> list[str]:
        return [value.decode(errors="replace") for name, value in options if name == wanted]

    # The value of an option that is unknown here looks like one more URL.
    url = max(texts(b"--url"), key=lambda url: "://" in url, default=None)
    path = url and target(re.sub(r"\\([][{}])", r"\1", url))  # Chrome escapes cURL's globs
    headers = parse_headers(line for line in texts(b"--header") if ":" in line)
    data = [(name, value) for name, value in options if name in _DATA]
    method = (texts(b"--request") or ["POST" if data else "GET"])[-1]
    entry = Entry(Request(path, headers, b"&".join(value for _, value in data), method=method))
    if any(value.startswith(b"@") and name != b"--data-raw" for name, value in data):
        entry.flaw = "its body is in a file named with @, which wsctl never opens; pass that file as --body"
    elif built := [name.decode() for name, _ in options if name in _BUILT_BY_CURL]:
        entry.flaw = f"{built[0]} leaves it to cURL to make the body"
    elif not data:
        entry.flaw = "the command has no --data"
    return entry


def _caveat(body: bytes, for_cmd: bool) -> str | None:
    if for_cmd:
        return "A command for cmd.exe cannot hold line ends or non-ASCII text exactly: copy it for bash."
    if body.startswith((b"$", b"`")):
        return "The body is a shell expression, which wsctl never expands."
    if b"^&" in body:
        return "Firefox may have written ^& for &, so the command cannot hold the exact bytes."
    if b"\n" in body:
        return "A command of several lines cannot hold the body's exact line ends."
    return None
