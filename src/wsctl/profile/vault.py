"""Sealed values: AES-256-GCM under a random data key, each bound to its name."""

import os
from collections.abc import Iterator
from typing import Any, Self, TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from wsctl.errors import CredentialError
from wsctl.profile.unlock import Lock, Unlocker
from wsctl.store.database import Database

T = TypeVar("T")
_NONCE = 12


class _WrappedKey(msgspec.Struct):
    lock: Lock
    key: bytes


def _seal(cipher: AESGCM, name: str, data: bytes) -> bytes:
    nonce = os.urandom(_NONCE)
    return nonce + cipher.encrypt(nonce, data, name.encode())


def _unseal(cipher: AESGCM, name: str, sealed: bytes) -> bytes | None:
    try:
        return cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], name.encode())
    except (InvalidTag, ValueError, TypeError):
        return None


def _key_name(db: Database) -> str:
    return f"data key of a {db.meta('provider')} profile"


def _wrapped_key(record: str | None) -> _WrappedKey:
    try:
        return msgspec.json.decode(record or "", type=_WrappedKey)
    except ValueError:
        raise CredentialError("The profile's key record is damaged.", "Restore a backup.", code="tampered") from None


def lock_of(db: Database) -> Lock:
    return _wrapped_key(db.meta("data_key")).lock


class Vault:
    def __init__(self, db: Database, cipher: AESGCM, record: str | None) -> None:
        self.db = db
        self._cipher = cipher
        self._record = record

    @classmethod
    def create(cls, db: Database, lock: Lock, wrapping_key: bytes) -> Self:
        data_key = os.urandom(32)
        wrapped = _WrappedKey(lock, _seal(AESGCM(wrapping_key), _key_name(db), data_key))
        record = msgspec.json.encode(wrapped).decode()
        db.set_meta("data_key", record)
        return cls(db, AESGCM(data_key), record)

    @classmethod
    def unlock(cls, db: Database, unlocker: Unlocker) -> Self:
        """Also checks every value, so that no command starts work on a profile that was tampered with."""
        with db.snapshot():
            record, sealed = db.meta("data_key"), db.query("SELECT name, value FROM sealed")
        wrapped = _wrapped_key(record)
        data_key = _unseal(AESGCM(unlocker.key(wrapped.lock)), _key_name(db), wrapped.key)
        if data_key is None:
            hint = f"Check {unlocker.source(wrapped.lock)}. Nothing was changed."
            raise CredentialError(f"The {wrapped.lock.method} does not unlock {db.location}.", hint, code="wrong_key")
        vault = cls(db, AESGCM(data_key), record)
        for name, value in sealed:
            vault._open(name, value)
        return vault

    def on(self, db: Database) -> "Vault":
        """The same vault through another connection."""
        return Vault(db, self._cipher, self._record)

    def get(self, name: str, kind: type[T]) -> T | None:
        sealed = self.db.value("SELECT value FROM sealed WHERE name = ?", name)
        return None if sealed is None else msgspec.json.decode(self._open(name, sealed), type=kind)

    def items(self, prefix: str, kind: type[T]) -> Iterator[tuple[str, T]]:
        sql = "SELECT name, value FROM sealed WHERE substr(name, 1, ?) = ? ORDER BY name"
        for name, sealed in self.db.query(sql, len(prefix), prefix):
            yield name.removeprefix(prefix), msgspec.json.decode(self._open(name, sealed), type=kind)

    def put(self, name: str, value: Any) -> None:
        sealed = _seal(self._cipher, name, msgspec.json.encode(value))
        with self.db.transaction():
            self._require_same_key()
            upsert = "INSERT INTO sealed VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
            self.db.query(upsert, name, sealed)

    def delete(self, name: str) -> None:
        with self.db.transaction():
            self.db.query("DELETE FROM sealed WHERE name = ?", name)

    def reseal(self, target: Database, lock: Lock, wrapping_key: bytes) -> "Vault":
        """Put every value under a new data key in `target`, which may be this vault's own store."""
        with target.transaction():
            values = list(self.items("", msgspec.Raw))
            vault = Vault.create(target, lock, wrapping_key)
            for name, value in values:
                vault.put(name, value)
        return vault

    def _open(self, name: str, sealed: bytes) -> bytes:
        data = _unseal(self._cipher, name, sealed)
        if data is None:
            self._require_same_key()
            raise CredentialError(
                f"The sealed value {name!r} in {self.db.location} was changed or damaged.",
                "Restore a backup, or delete that row from the table `sealed` and set the value again.",
                code="tampered",
            )
        return data

    def _require_same_key(self) -> None:
        if self.db.meta("data_key") != self._record:
            raise CredentialError("The profile was rekeyed meanwhile.", "Start again with the new key.", code="locked")
