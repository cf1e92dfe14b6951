"""Signing management requests from a description, for providers whose documents do not fix the scheme."""

import base64
import hmac
import re
import tomllib
from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import sha256
from typing import Literal

import msgspec

from wsctl.errors import CredentialError, InputError

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_FIELDS = {"method", "path", "query", "path_with_query", "timestamp", "nonce", "body_sha256", "api_key", "public_key"}


class Recipe(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    algorithm: Literal["hmac-sha256", "ed25519"]
    message: str
    headers: dict[str, str]
    timestamp: Literal["milliseconds", "seconds", "iso8601"]
    prehash: Literal["none", "sha256", "double-sha256"] = "none"
    key_encoding: Literal["utf-8", "hex", "base64"] = "utf-8"
    signature_encoding: Literal["hex", "base64"] = "hex"

    def __post_init__(self) -> None:
        in_headers = set(_PLACEHOLDER.findall(" ".join(self.headers.values())))
        used = (set(_PLACEHOLDER.findall(self.message)) - {"body"}) | (in_headers - {"signature"})
        if unknown := used - _FIELDS:
            raise ValueError(f"{{{min(unknown)}}} cannot be used there")
        if "signature" not in in_headers:
            raise ValueError("no header carries {signature}")
        if self.algorithm != "ed25519" and "{public_key}" in " ".join([self.message, *self.headers.values()]):
            raise ValueError("{public_key} needs the algorithm ed25519")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch(r"[ -~]+", value):
                raise ValueError(f"the header {name!r} is not plain ASCII on one line")

    def stamp(self, now: float) -> str:
        if self.timestamp == "iso8601":
            return datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return str(int(now * (1000 if self.timestamp == "milliseconds" else 1)))

    def sign(
        self, method: str, target: str, body: bytes, *, api_key: str, secret: str, timestamp: str, nonce: str
    ) -> dict[str, str]:
        """The headers for one request. `target` is its path and query, as sent."""
        path, _, query = target.partition("?")
        key = self._key(secret)
        fields = {
            "method": method,
            "path": path,
            "query": query,
            "path_with_query": target,
            "timestamp": timestamp,
            "nonce": nonce,
            "body": body.decode(errors="surrogateescape"),
            "body_sha256": sha256(body).hexdigest(),
            "api_key": api_key,
        }
        if self.algorithm == "ed25519":
            from wsctl.providers import ed25519

            fields["public_key"] = self._encode(ed25519.public_key(key))
        message = _fill(self.message, fields).encode(errors="surrogateescape")
        for _ in range({"none": 0, "sha256": 1, "double-sha256": 2}[self.prehash]):
            message = sha256(message).digest()
        signature = ed25519.sign(key, message) if self.algorithm == "ed25519" else hmac.digest(key, message, "sha256")
        fields["signature"] = self._encode(signature)
        return {name: _fill(template, fields) for name, template in self.headers.items()}

    def _key(self, secret: str) -> bytes:
        try:
            if self.key_encoding == "utf-8":
                key = secret.encode()
            else:
                key = bytes.fromhex(secret) if self.key_encoding == "hex" else base64.b64decode(secret, validate=True)
        except ValueError:
            raise CredentialError(
                f"The api-secret is not {self.key_encoding}, which the auth recipe expects."
            ) from None
        if self.algorithm == "ed25519" and len(key) != 32:
            raise CredentialError(f"An Ed25519 api-secret is a seed of 32 bytes, and this one has {len(key)}.")
        return key

    def _encode(self, data: bytes) -> str:
        return data.hex() if self.signature_encoding == "hex" else base64.b64encode(data).decode()


def parse_recipe(text: str) -> Recipe:
    try:
        fields = tomllib.loads(text)
        words = {name: value.lower() for name, value in fields.items() if isinstance(value, str) and name != "message"}
        return msgspec.convert(fields | words, Recipe)
    except (ValueError, RecursionError) as problem:
        hint = "The manual's page on WaaS lists each line's values."
        raise InputError(f"The auth recipe is not usable: {problem}.", hint, code="invalid_recipe") from None


def _fill(template: str, fields: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: fields[match[1]], template)
