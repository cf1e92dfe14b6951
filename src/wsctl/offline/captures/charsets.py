"""The ways in which UTF-8 is commonly taken for another charset, or converted to one."""

from collections.abc import Callable, Iterator
from functools import partial

_CHARSETS = (
    *("ISO-8859-1", "Windows-1252", "ISO-8859-15", "ISO-8859-2", "KOI8-R", "Macintosh", "CP437", "CP850", "CP866"),
    *(f"Windows-{number}" for number in (1250, 1251, 1253, 1254, 1255, 1256, 1257, 1258)),
    *("CP874", "GBK", "GB18030", "Big5", "CP932", "EUC-JP", "CP949"),
)


def conversions(body: bytes) -> Iterator[tuple[str, Callable[[bytes], bytes]]]:
    """Yields each change that this body may have had, with a function that undoes it."""
    if not body.isascii():
        for charset in _CHARSETS:
            yield f"read as {charset}", partial(_undo_misreading, charset)
            yield f"converted to {charset}", partial(_undo_conversion, charset)
    if b"\0" in body:
        for charset in ("UTF-16", "UTF-16-LE", "UTF-16-BE"):
            yield f"converted to {charset}", partial(_undo_conversion, charset)


def _undo_misreading(charset: str, body: bytes) -> bytes:
    # Windows and browsers read a byte that the charset leaves undefined as the control character of that number.
    undefined = {code: 0xDC00 + code for code in range(0x80, 0xA0)}
    return body.decode().translate(undefined).encode(charset, "surrogateescape")


def _undo_conversion(charset: str, body: bytes) -> bytes:
    return body.decode(charset).encode()
