"""The request that a cURL command would send. A command that cannot be followed exactly is refused."""

import re
from collections.abc import Iterator

from wsctl.files import MIB
from wsctl.offline.captures import curl_options, shell
from wsctl.offline.captures.saved import SavedRequest, target, undo_crlf
from wsctl.providers.signing import Request, fold_headers

MAX_SCRIPT = 8 * MIB
COMMAND = re.compile(rb"(?:\s*+#[^\n]*+)*+\s*+(?:[$>] )?curl(?:\.exe)?\s")
TRACE = re.compile(rb"> (?:[A-Z]{3,7} \S{1,8192} HTTP/\d|Send header, \d)")
"""What `curl -v` and `curl --trace` print for a request."""

_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+)(?::([^\r\n]*)|;)", re.ASCII)
_URL = re.compile(r"(?:https?://)?(?:[^/?#@\s]*@)?(?:[\w.-]+|\[[0-9a-f:.]+\])(?::\d+)?(?:[/?#][!-~]*)?", re.IGNORECASE)
_ESCAPED_GLOB = re.compile(r"\\([][{}])")
_DOT_SEGMENT = re.compile(r"/(?:\.|%2e){1,2}(?:/|$)", re.IGNORECASE)

_Options = list[tuple[str, bytes]]


def requests(script: bytes) -> Iterator[SavedRequest]:
    if len(script) > MAX_SCRIPT:
        raise ValueError(f"it is larger than the limit of {MAX_SCRIPT // MIB} MiB for cURL commands")
    for_cmd = shell.for_cmd(script)
    for command in shell.commands(undo_crlf(script)):
        if command.words[:1] not in ([b"curl"], [b"curl.exe"]):
            continue
        if command.expands:
            raise ValueError(
                "the command has a variable or another shell expression, which wsctl never expands; "
                "write out its value, in quotes"
            )
        saved = _request(list(curl_options.parse(command.words[1:])))
        saved.caveat = _caveat(saved.request.body, for_cmd, command.has_escapes)
        yield saved


def _request(options: _Options) -> SavedRequest:
    def texts(wanted: str) -> list[str]:
        return [value.decode(errors="replace") for name, value in options if name == wanted]

    data = [(name, value) for name, value in options if name in curl_options.DATA]
    method = (texts("--request") or ["POST" if data else "GET"])[-1]
    saved = SavedRequest(Request(None, fold_headers(list(_headers(texts("--header")))), b"", method=method))
    # These problems are recorded and not raised, since they matter only if the request is a webhook.
    try:
        for name, _ in options:
            if name in curl_options.REBUILDING:
                raise ValueError(f"{name} leaves it to cURL to make the request")
        saved.request.body = _body(data)
        saved.request.path = _path(
            texts("--url"), globs=not texts("--globoff"), squashes_dots=not texts("--path-as-is")
        )
    except ValueError as problem:
        saved.flaw = str(problem)
    return saved


def _headers(lines: list[str]) -> Iterator[tuple[str, str]]:
    """cURL sends `Name;` as an empty header, and sends nothing for `Name:` or for HTTP/2's `:name`."""
    for number, line in enumerate(lines, 1):
        if line.startswith("@"):
            raise ValueError("its headers are in a file named with @, which wsctl never opens; write each as -H")
        if header := _HEADER.fullmatch(line):
            if header[2] is None or header[2].strip(" \t\v\f"):
                yield header[1], (header[2] or "").strip(" \t")
        elif not line.startswith(":"):  # The line is not quoted, since it may be a credential.
            raise ValueError(f"header {number} is not one line of the form 'Name: value'")


def _body(data: _Options) -> bytes:
    if any(value.startswith(b"@") and name != "--data-raw" for name, value in data):
        raise ValueError("its body is in a file named with @, which wsctl never opens; pass that file as --body")
    if len(data) > 1 and not data[0][1]:
        raise ValueError("versions of cURL differ in how they join an empty --data to the next")
    return b"".join(b"&" + value if number and name != "--json" else value for number, (name, value) in enumerate(data))


def _path(urls: list[str], globs: bool, squashes_dots: bool) -> str:
    if len(urls) != 1:
        raise ValueError(f"cURL would find {len(urls)} URLs in the command, and wsctl needs one; check its quotes")
    if not _URL.fullmatch(urls[0]):
        raise ValueError("its URL is not an HTTP URL with spaces and non-ASCII text percent-encoded")
    path = target(urls[0])
    if globs:
        if re.search(r"[][{}]", _ESCAPED_GLOB.sub("", path).replace("[]", "")):
            raise ValueError("cURL would expand the brackets or braces in its URL; add --globoff")
        path = _ESCAPED_GLOB.sub(r"\1", path)
    if squashes_dots and _DOT_SEGMENT.search(path.partition("?")[0]):
        raise ValueError("cURL would take the . or .. out of its URL; add --path-as-is")
    return path


def _caveat(body: bytes, for_cmd: bool, has_escapes: bool) -> str | None:
    writer = "The program that wrote the command may have changed the body"
    if for_cmd:
        return "A command for cmd.exe cannot hold line ends or non-ASCII text exactly: copy it for bash."
    if not body:
        return "The command has no body, which the program that wrote it may have left out."
    if caret := re.search(rb"\^[&|<>()%!^]", body):
        return f"{writer}: Firefox writes {caret[0].decode()} for {caret[0][1:].decode()}. Save a HAR instead."
    if has_escapes:
        return f"{writer}: webhook.site leaves its backslashes for the shell to undo. Save the request as JSON instead."
    if b"\n" in body:
        return "A command of several lines cannot hold the body's exact line ends."
    return None
