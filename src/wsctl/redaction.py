"""Keeping secrets and terminal escapes out of what wsctl prints."""

import re
from collections.abc import Iterable

MASK = "[redacted]"
_SHORTEST = 8  # Masking shorter secrets would mangle ordinary words and numbers.

# The first letters are left off, so that each word matches in either case.
_WORDS = ("ecret", "assword", "pi_key", "piKey", "pi-key", "pi-Key", "uthorization", "rivate_key", "rivateKey")
_SECRET_FIELD = re.compile(rf'(?<!\\)("[\w-]*(?:{"|".join(_WORDS)})(?:_?[Kk]ey)?": ?)"(?:[^"\\]|\\.)*"')
# Control characters, and the marks that reorder text.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ACTIVE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class Redactor:
    """Masks the secrets that it has been told, and any JSON field that is named like one."""

    def __init__(self) -> None:
        self._secrets: list[str] = []

    def hide(self, secrets: Iterable[str]) -> None:
        known = {*self._secrets, *(secret for secret in secrets if len(secret) >= _SHORTEST)}
        self._secrets = sorted(known, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        if '":' in text and any(word in text for word in _WORDS):
            text = _SECRET_FIELD.sub(rf'\1"{MASK}"', text)
        return text


def inert(text: str) -> str:
    """Escapes control characters, so that the text is one line and cannot command a terminal."""
    return text if text.isprintable() else _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


def inert_json(text: str) -> str:
    """The same JSON value, with the controls that JSON allows escaped too."""
    if text.isascii() and "\x7f" not in text:
        return text
    return _ACTIVE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
