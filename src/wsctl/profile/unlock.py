"""The three ways to lock a profile's data key: a key, a passphrase, or the OS keychain."""

import os
import re
import sys
import unicodedata
from contextlib import suppress
from getpass import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from wsctl.errors import CredentialError
from wsctl.files import read_text

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

Method = Literal["key", "passphrase", "keychain"]
# Besides KeyringError, backends raise RuntimeError with no D-Bus, ImportError, and their own libraries' errors.
_ignoring_backend_failure = suppress(Exception)


class Lock(Struct):
    """How to get the key that wraps the data key. The costs are RFC 9106's second choice for Argon2id."""

    method: Method
    salt: bytes
    memory_kib: int = 65536
    iterations: int = 3
    lanes: int = 4


def from_environment(name: str) -> str | None:
    """The value of the variable NAME, or the text of the file that NAME_FILE names."""
    value, file = os.environ.get(name), os.environ.get(f"{name}_FILE")
    if value and file:
        raise CredentialError(f"Both {name} and {name}_FILE are set.", "Unset one.")
    return (read_text(Path(file)).rstrip("\r\n") if file else value) or None


class Unlocker:
    """Finds secrets in `PREFIX_KEY` and `PREFIX_PASSPHRASE`, at a prompt, or in the keychain."""

    def __init__(
        self, prefix: str = "WSCTL", purpose: str = "Passphrase", passphrase: str | None = None, key: str | None = None
    ) -> None:
        self._key_variable, self._passphrase_variable = f"{prefix}_KEY", f"{prefix}_PASSPHRASE"
        self._purpose = purpose
        self._passphrase, self._key = passphrase, key

    def source(self, lock: Lock) -> str:
        return {"key": self._key_variable, "passphrase": self._passphrase_variable}.get(lock.method, "the keychain")

    def new_lock(self, method: Method | None = None, otherwise: Method | None = None) -> tuple[Lock, bytes]:
        lock = Lock(method or self._available_method(otherwise), os.urandom(16))
        if lock.method == "keychain":
            _use_keychain(lock, os.urandom(32))
        elif lock.method == "passphrase":
            self._read_passphrase(confirm=True)
        return lock, self.key(lock)

    def key(self, lock: Lock) -> bytes:
        if lock.method == "keychain":
            return _use_keychain(lock)
        if lock.method == "passphrase":
            from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

            costs = {"memory_cost": lock.memory_kib, "iterations": lock.iterations, "lanes": lock.lanes}
            # The same passphrase may be composed differently on another keyboard.
            passphrase = unicodedata.normalize("NFC", self._read_passphrase()).encode(errors="surrogateescape")
            return Argon2id(salt=lock.salt, length=32, ad=None, secret=None, **costs).derive(passphrase)
        name = self._key_variable
        key = (self._key or from_environment(name) or "").strip()
        if not key:
            raise CredentialError(f"This needs {name}.", f"Set {name} or {name}_FILE.", code="locked")
        if not re.fullmatch(r"[0-9a-fA-F]{64}", key):
            hint = "A key is 32 random bytes as hex, as from `openssl rand -hex 32`."
            raise CredentialError(f"{name} is not 64 hex digits.", hint, code="locked")
        return bytes.fromhex(key)

    def _available_method(self, otherwise: Method | None) -> Method:
        if from_environment(self._key_variable):
            return "key"
        if from_environment(self._passphrase_variable):
            return "passphrase"
        if otherwise:
            return otherwise
        if _keychain():
            return "keychain"
        if sys.stdin.isatty():
            return "passphrase"
        raise CredentialError(
            "There is nothing to lock the profile with, and wsctl never stores secrets in the clear.",
            f"Set {self._key_variable} (from `openssl rand -hex 32`) or {self._passphrase_variable}.",
            code="locked",
        )

    def _read_passphrase(self, *, confirm: bool = False) -> str:
        name = self._passphrase_variable
        self._passphrase = from_environment(name) or self._passphrase
        if not self._passphrase and sys.stdin.isatty():
            self._passphrase = getpass(f"{self._purpose}: ")
            if confirm and self._passphrase != getpass("Again: "):
                raise CredentialError("The two passphrases differ.", code="locked")
        if not self._passphrase:
            raise CredentialError("This needs a passphrase.", f"Set {name} or {name}_FILE.", code="locked")
        return self._passphrase


def forget(lock: Lock) -> None:
    """Remove a lock's key from the keychain, once nothing is locked with it."""
    if lock.method == "keychain" and (keychain := _keychain()):
        with _ignoring_backend_failure:
            keychain.delete_password("wsctl", lock.salt.hex())


def _keychain() -> "KeyringBackend | None":
    import keyring

    with _ignoring_backend_failure:
        found = keyring.get_keyring()
        # Backends that keep secrets in a plain file, or not at all, rank below 1.
        return next((backend for backend in getattr(found, "backends", [found]) if backend.priority >= 1), None)
    return None


def _use_keychain(lock: Lock, new_key: bytes | None = None) -> bytes:
    stored = None
    with _ignoring_backend_failure:
        if keychain := _keychain():
            if new_key:
                keychain.set_password("wsctl", lock.salt.hex(), new_key.hex())
            stored = keychain.get_password("wsctl", lock.salt.hex())
    if not stored:
        hint = "Unlock the keychain. On a server, use WSCTL_KEY or WSCTL_PASSPHRASE."
        raise CredentialError("The OS keychain is unavailable, or has no key for this profile.", hint, code="locked")
    return bytes.fromhex(stored)
