"""Splitting a pasted command line into words. Nothing is expanded, opened or run."""

import re
from collections.abc import Iterator
from contextlib import suppress


def _tokens(in_double_quotes: bytes) -> re.Pattern[bytes]:
    return re.compile(
        rb"""
          (?P<joined> [\\^`] [ \t]* \r?\n )  # Postman offers all three marks
        | (?P<space> [ \t\r]+ (?: \# [^\n]* )? | ^ \# [^\n]* )
        | (?P<end> [\n;&|]+ )
        | \$' (?P<ansi> [^'\\]* (?: \\. [^'\\]* )* ) '
        | ' (?P<single> [^']* ) '
        | " (?P<double> [^"\\]* (?: (?:%b) [^"\\]* )* ) "
        | \\ (?P<escaped> . )
        | (?P<bare> [^ \t\r\n;&|'"\\^`$]+ | [$^`] )
        | (?P<unclosed> . )
        """
        % in_double_quotes,
        re.VERBOSE | re.DOTALL | re.MULTILINE,
    )


_POSIX = _tokens(rb"\\.")
_CMD = _tokens(rb'\\.|""')
_FOR_CMD = re.compile(rb"""[^'"]*(?:\^"|"(?s:.*?)(?:\^\\\^"|\{""\w))""")
_CARET = re.compile(rb'"\^\r?\n\r?\n"|\^\r?\n(?:\r?\n)?|\^(.)')
_IN_DOUBLE_QUOTES = re.compile(rb'\\\n|\\([\\"$`!])|"(")')
_IN_ANSI_QUOTES = re.compile(
    rb"\\(?:x(?P<hex>[0-9a-f]{1,2})|(?P<octal>[0-7]{1,3})|(?P<units>(?-i:u)[0-9a-f]{4}(?:\\ud[c-f][0-9a-f]{2})?)"
    rb"|U(?P<point>[0-9a-f]{8})|(?P<letter>.))",
    re.IGNORECASE | re.DOTALL,
)
_LETTERS = dict(zip(b"abefnrtv\\'\"?", b"\a\b\x1b\f\n\r\t\v\\'\"?", strict=True))


def for_cmd(script: bytes) -> bool:
    """Whether a browser quoted it for Windows' cmd.exe."""
    return bool(_FOR_CMD.match(script))


def commands(script: bytes) -> Iterator[list[bytes]]:
    tokens = _POSIX
    if for_cmd(script):
        tokens, script = _CMD, _CARET.sub(_without_caret, script)
    words: list[list[bytes]] = [[]]
    for token in tokens.finditer(script + b"\n"):
        kind = token.lastgroup or ""
        if kind == "unclosed":
            line = script.count(b"\n", 0, token.start()) + 1
            raise ValueError(f"the quote on line {line} is never closed")
        if kind == "space":
            words.append([])
        elif kind == "end":
            yield [b"".join(pieces) for pieces in words if pieces]
            words = [[]]
        elif kind == "double":
            words[-1].append(_IN_DOUBLE_QUOTES.sub(rb"\1\2", token[kind]))
        elif kind != "joined":
            words[-1].append(_ansi_c(token[kind]) if kind == "ansi" else token[kind])
    yield [b"".join(pieces) for pieces in words if pieces]


def _without_caret(match: re.Match[bytes]) -> bytes:
    """A caret keeps the next character. Before a line end it joins lines, and before two it is one."""
    return match[1] or b"\n" * (match[0].count(b"\n") - 1)


def _ansi_c(quoted: bytes) -> bytes:
    """To a shell \\xe9 is a byte, but Firefox means the letter. What is not UTF-8 is read Firefox's way."""
    as_bytes = _IN_ANSI_QUOTES.sub(lambda escape: _unescape(escape, "latin-1"), quoted)
    with suppress(UnicodeDecodeError):
        as_bytes.decode()
        return as_bytes
    return _IN_ANSI_QUOTES.sub(lambda escape: _unescape(escape, "utf-8"), quoted)


def _unescape(escape: re.Match[bytes], encoding: str) -> bytes:
    if escape["hex"] or escape["octal"]:
        code = int(escape["hex"], 16) if escape["hex"] else int(escape["octal"], 8)
        return chr(code & 0xFF).encode(encoding)
    if escape["letter"]:
        return bytes([_LETTERS[escape["letter"][0]]]) if escape["letter"][0] in _LETTERS else escape[0]
    digits = re.sub(rb"[\\uU]", b"", escape[0]).decode()
    return bytes.fromhex(digits).decode("utf-16-be" if escape["units"] else "utf-32-be", "replace").encode()
