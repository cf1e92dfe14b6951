"""Credentials and webhook keys, and the `keys.json` file in which webhook keys are exchanged."""

import re
from collections.abc import Iterable
from typing import Annotated

import msgspec

from wsctl import clock, jsontext
from wsctl.errors import InputError, ProviderError, Unsupported
from wsctl.profile import audit
from wsctl.profile.vault import Vault
from wsctl.providers.provider import Provider
from wsctl.providers.signing import ANY_KEY, Key
from wsctl.store.database import Database, Row
from wsctl.times import rfc3339

CREDENTIALS = ("api-key", "api-secret", "forward-secret")


class _Entry(msgspec.Struct):
    secret: str
    expires_at: Annotated[int, msgspec.Meta(ge=0, le=10**11)] | None = None


def parse_keyring(text: str, source: object) -> list[Key]:
    try:
        entries = msgspec.convert(jsontext.decode_unambiguous(text.encode()), dict[str, _Entry])
    except ValueError as problem:
        hint = 'It must look like {"KEY_ID": {"secret": TEXT, "expires_at": null}}, with Unix seconds or null.'
        raise InputError(f"{source} is not a keys.json: {problem}.", hint, code="invalid_key") from None
    if not entries:
        raise InputError(f"{source} holds no key.", code="invalid_key")
    return [Key(key_id, entry.secret, entry.expires_at) for key_id, entry in entries.items()]


def parse_key_file(text: str, source: object) -> list[Key]:
    """A `keys.json`, or one bare key that matches every key id."""
    text = text.strip()
    return parse_keyring(text, source) if text.startswith("{") else [Key(ANY_KEY, text)]


def format_keyring(keys: Iterable[Key]) -> str:
    return jsontext.pretty({key.id: _Entry(key.secret, key.expires_at) for key in keys}) + "\n"


def keys_stamp(db: Database) -> list[Row]:
    """A value that changes with any key, the forwarding URL or the store's format. Reading it needs no key."""
    sql = """SELECT name, value FROM sealed
        WHERE name LIKE 'webhook-key/%' OR name LIKE 'credential/%' OR name = 'forward-url'
        UNION ALL SELECT value, NULL FROM meta WHERE name = 'format' ORDER BY 1"""
    return db.query(sql)


class Keys:
    def __init__(self, vault: Vault, provider: Provider) -> None:
        self._vault, self._db, self._provider = vault, vault.db, provider

    @property
    def signs_with_api_secret(self) -> bool:
        return "webhook-key" not in self._provider.needs_to_receive

    def credentials(self) -> dict[str, str]:
        return dict(self._vault.items("credential/", str))

    def set_credential(self, name: str, value: str) -> None:
        # An API key is sent in a header, so it must be ASCII.
        if not re.fullmatch(r"[!-~]{1,4096}" if name == "api-key" else r"[^\x00-\x1f]{1,4096}", value):
            raise InputError(f"The {name} is empty, or is not one line of plain text.", code="invalid_key")
        with self._db.transaction():
            if self._vault.get(f"credential/{name}", str) == value:
                return
            self._vault.put(f"credential/{name}", value)
            if name == "forward-secret":
                self._vault.delete("retiring-forward-secrets")
            audit.record(self._db, "keys.set", name)

    def webhook_keys(self) -> dict[str, Key]:
        if self.signs_with_api_secret:
            secret = self._vault.get("credential/api-secret", str)
            return {ANY_KEY: Key(ANY_KEY, secret)} if secret else {}
        return dict(self._vault.items("webhook-key/", Key))

    def add(self, *keys: Key, replace: bool = False) -> None:
        """Store all the keys or none. Unless `replace`, a different key under a stored id is an error."""
        if keys and self.signs_with_api_secret:
            hint = "Use `wsctl keys set api-secret`."
            raise Unsupported(f"{self._provider.title} signs webhooks with the API secret.", hint)
        with self._db.transaction():
            for key in keys:
                if not re.fullmatch(r"[!-~]{1,128}", key.id):
                    raise InputError("A key id is 1 to 128 visible ASCII characters.", code="invalid_key")
                secret = self._provider.scheme.verifying_secret(key.secret)
                old = self._vault.get(f"webhook-key/{key.id}", Key)
                if old and old.secret != secret and not replace:
                    raise ProviderError(
                        f"The key {key.id} differs from the one that the profile holds under that id.",
                        f"Nothing was changed. If {self._provider.title} confirms the new key, store it with "
                        f"`wsctl keys set webhook-key --key-id {key.id} --replace`.",
                        code="key_changed",
                    )
                endpoint_id = key.endpoint_id or (old and old.endpoint_id) or None
                # Keep the earlier expiry, so that an old keys.json cannot revive a retired key.
                expiries = [k.expires_at for k in (key, None if replace else old) if k and k.expires_at is not None]
                if (new := Key(key.id, secret, min(expiries, default=None), endpoint_id)) != old:
                    self._vault.put(f"webhook-key/{key.id}", new)
                    expiry = None if new.expires_at is None else f"expires {rfc3339(new.expires_at)}"
                    audit.record(self._db, "keys.set", key.id, detail=expiry)

    def retire(self, key_ids: Iterable[str], now: float) -> None:
        """Retired keys stay stored, so that old captures can still be verified."""
        with self._db.transaction():
            for key_id in key_ids:
                if key := self._vault.get(f"webhook-key/{key_id}", Key):
                    self._vault.put(f"webhook-key/{key_id}", msgspec.structs.replace(key, expires_at=int(now)))
                    audit.record(self._db, "keys.retire", key_id, detail="the provider no longer signs with it")

    def remove(self, name: str, key_id: str | None = None) -> None:
        with self._db.transaction():
            self._vault.delete(f"webhook-key/{key_id}" if name == "webhook-key" else f"credential/{name}")
            audit.record(self._db, "keys.remove", key_id or name)

    def retiring_forward_secrets(self) -> dict[str, float]:
        """Earlier forward secrets, each with the time until which it still signs."""
        found = self._vault.get("retiring-forward-secrets", dict[str, float]) or {}
        return {secret: until for secret, until in found.items() if until > clock.now()}

    def rotate_forward_secret(self, new: str, overlap: float) -> None:
        """No earlier secret signs for longer than the overlap."""
        with self._db.transaction():
            until = clock.now() + overlap
            retiring = {secret: min(end, until) for secret, end in self.retiring_forward_secrets().items()}
            self._vault.put("retiring-forward-secrets", retiring | {self.credentials()["forward-secret"]: until})
            self._vault.put("credential/forward-secret", new)
            detail = f"the old one signs until {rfc3339(int(until))}"
            audit.record(self._db, "forwards.rotate_secret", "forward-secret", detail=detail)
