"""Splitting a pasted command line into words. Nothing is expanded, opened or run."""

import re
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

MAX_WORDS = 10_000


class ShellCommand(Struct):
    words: list[bytes] = []
    expands: bool = False
    """Whether a shell would expand a variable or an expression in the command."""
    has_escapes: bool = False
    """Whether a backslash in $'…' was undone."""


def _tokens(in_double_quotes: bytes) -> re.Pattern[bytes]:
    return re.compile(
        rb"""
          (?P<joined> [\\^`] [ \t]* \r?\n )  # Postman continues a line with any of these three marks
        | (?P<space> [ \t\r]+ (?: \# [^\n]* )? | ^ \# [^\n]* | ^ [$>] (?= [ ] curl ) | (?<! \S ) \d? >& \d )
        | (?P<redirect> (?: (?<! \S ) \d )? [<>]+ )
        | (?P<end> [\n;&|]+ )
        | \$' (?P<ansi> [^'\\]*+ (?: \\. [^'\\]*+ )*+ ) '
        | ' (?P<single> [^']* ) '
        | " (?P<double> [^"\\]*+ (?: (?:%b) [^"\\]*+ )*+ ) "
        | \\ (?P<escaped> . )
        | (?P<bare> [^ \t\r\n;&|<>'"\\^`$]+ | \$ [\w{(@*#?!$"-]? | [\^`] )
        | (?P<unclosed> . )
        """
        % in_double_quotes,
        re.VERBOSE | re.DOTALL | re.MULTILINE,
    )


_POSIX = _tokens(rb"\\.")
_CMD = _tokens(rb'\\.|""')
_FOR_CMD = re.compile(rb"""[^'"]*(?:\^"|"(?s:.*?)(?:\^\\\^"|\{""\w))""")
_CARET = re.compile(rb'"\^\r?\n\r?\n"|\^\r?\n(?:\r?\n)?|\^(.)')
_EXPANDS = {
    "double": re.compile(rb"(?:[^\\$`]++|\\.|\$(?![\w{(\[@*#?!$-]))*+[$`]", re.DOTALL),
    "bare": re.compile(rb"\$.|~|[^`({]*+[`({]"),
}
_CMD_VARIABLE = re.compile(rb"(?<!\^)%(?![0-9A-Fa-f]{2}%)[A-Za-z_]\w*+%")
_IN_DOUBLE_QUOTES = re.compile(rb'\\\n|\\([\\"$`!])|"(")')
_IN_ANSI_QUOTES = re.compile(
    rb"\\(?:x(?P<hex>[0-9a-f]{1,2})|(?P<octal>[0-7]{1,3})|(?P<units>(?-i:u)[0-9a-f]{4}(?:\\ud[c-f][0-9a-f]{2})?)"
    rb"|U(?P<point>[0-9a-f]{8})|(?P<letter>.))",
    re.IGNORECASE | re.DOTALL,
)
_LETTERS = dict(zip(b"abeEfnrtv\\'\"?", b"\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


def for_cmd(script: bytes) -> bool:
    """Whether a browser quoted the script for Windows' cmd.exe."""
    return bool(_FOR_CMD.match(script))


def commands(script: bytes) -> Iterator[ShellCommand]:
    """Redirections are left out."""
    tokens, expansions, has_variable = _POSIX, _EXPANDS, False
    if for_cmd(script):
        has_variable = bool(_CMD_VARIABLE.search(script))
        tokens, expansions, script = _CMD, {}, _CARET.sub(_without_caret, script)
    command, redirected = ShellCommand(expands=has_variable), False
    word: bytearray | None = None
    # Two line ends are added, since a final backslash would swallow the first.
    for token in tokens.finditer(script + b"\n\n"):
        kind = token.lastgroup or ""
        if kind == "unclosed":
            line = script.count(b"\n", 0, token.start()) + 1
            raise ValueError(f"the quote on line {line} is never closed")
        if kind in ("space", "redirect", "end"):
            if word is not None and not redirected:
                command.words.append(bytes(word))
            redirected = kind == "redirect" or (kind == "space" and redirected and word is None)
            word = None
            if len(command.words) > MAX_WORDS:
                raise ValueError(f"a command has more than the limit of {MAX_WORDS:,} words")
            if kind == "end":
                yield command
                command = ShellCommand(expands=has_variable)
        elif kind != "joined":
            command.expands |= kind in expansions and bool(expansions[kind].match(token[kind]))
            command.has_escapes |= kind == "ansi" and b"\\" in token[kind]
            word = word or bytearray()
            word += _unquoted(kind, token[kind])


def _unquoted(kind: str, piece: bytes) -> bytes:
    if kind == "double":
        return _IN_DOUBLE_QUOTES.sub(lambda escape: escape[1] or escape[2] or b"", piece)
    if kind == "ansi" and b"\0" in (piece := _ansi_c(piece)):
        raise ValueError("a shell cannot pass on the NUL in $'…'")
    return piece


def _without_caret(match: re.Match[bytes]) -> bytes:
    """A caret escapes the next character. Before one line end it joins the lines, and before two it means a newline."""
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
    if escape["letter"] in (b"c", b"u", b"U"):
        raise ValueError(f"shells differ in how they read this {escape[0].decode()} in $'…'")
    if escape["letter"]:
        return bytes([_LETTERS[escape["letter"][0]]]) if escape["letter"][0] in _LETTERS else escape[0]
    digits = re.sub(rb"[\\uU]", b"", escape[0]).decode()
    return bytes.fromhex(digits).decode("utf-16-be" if escape["units"] else "utf-32-be", "replace").encode()
