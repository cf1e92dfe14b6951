"""Reading the files that users bring, and writing the ones that hold secrets."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from wsctl.errors import InputError

MIB = 1 << 20


@contextmanager
def open_input(path: Path) -> Iterator[BinaryIO]:
    """The file, or stdin for `-`."""
    if str(path) == "-":
        yield sys.stdin.buffer
        return
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        yield file


def read_bytes(path: Path, limit: int = MIB) -> bytes:
    with open_input(path) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise too_large(path, limit)
    return data


def decode_text(data: bytes, source: object) -> str:
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    raise InputError(f"{source} is not UTF-8 text.", "Save it again with the encoding UTF-8.", code="not_utf8")


def read_text(path: Path, limit: int = MIB) -> str:
    return decode_text(read_bytes(path, limit), "stdin" if str(path) == "-" else path)


def too_large(what: object, limit: int, hint: str | None = None) -> InputError:
    return InputError(f"{what} is larger than the limit of {limit // MIB} MiB.", hint, code="too_large")


@contextmanager
def private_file(path: Path, *, replace: bool = True) -> Iterator[Path]:
    """Yields a draft with mode 0600, which is renamed to `path` only once it is complete and on disk."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.", code="unwritable")
    if path.exists() and (not replace or not path.is_file() or _is_database(path)):
        raise _exists(path)
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        draft.touch(0o600, exist_ok=False)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.", code="unwritable") from None
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        (os.replace if replace else os.link)(draft, path)
        sync_folder(path.parent)
    except FileExistsError:
        raise _exists(path) from None
    finally:
        draft.unlink(missing_ok=True)


def write_private(path: Path, text: str, *, replace: bool = True) -> None:
    with private_file(path, replace=replace) as draft:
        draft.write_bytes(text.encode())


def _is_database(path: Path) -> bool:
    """A database may be a profile or an export, so no other output may replace it."""
    with path.open("rb") as file:
        return file.read(15) == b"SQLite format 3"


def _exists(path: Path) -> InputError:
    return InputError(f"{path} already exists.", "Choose another name.", code="exists")


def sync_folder(folder: Path) -> None:
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
