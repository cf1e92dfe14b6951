"""Webhook signatures, as pure code: bytes, keys and the time go in, a verdict comes out."""

import hmac
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from functools import cached_property, lru_cache
from typing import Any, Self, TypeVar

import msgspec
from msgspec import Struct

from wsctl.errors import InputError

MAX_BODY = 1 << 20
TOLERANCE = 300
ANY_KEY = "*"
"""The id of a key that came without one. Such a key matches every key id."""

T = TypeVar("T")


class Request(Struct, gc=False):
    """One HTTP request. Header names are lower-case, and `path` includes the query."""

    path: str | None
    headers: dict[str, str]
    body: bytes
    received_at: float | None = None
    method: str = "POST"

    @property
    def path_without_query(self) -> str | None:
        return self.path and self.path.partition("?")[0]

    def headers_named(self, names: Collection[str]) -> dict[str, str]:
        headers = self.headers
        return {name: headers[name] for name in names if name in headers}


def fold_headers(pairs: Collection[tuple[str, str]]) -> dict[str, str]:
    """Lower-case the names, and join a repeated header as HTTP does."""
    headers = {name.lower(): value for name, value in pairs}
    if len(headers) < len(pairs):
        values: dict[str, list[str]] = {}
        for name, value in pairs:
            values.setdefault(name.lower(), []).append(value)
        headers = {name: ", ".join(parts) for name, parts in values.items()}
    return headers


class Key(Struct, frozen=True):
    id: str
    secret: str
    expires_at: int | None = None
    endpoint_id: str | None = None

    def expired(self, now: float) -> bool:
        return self.expires_at is not None and now >= self.expires_at

    def __repr__(self) -> str:
        return f"Key({self.id!r})"


class Trust(Struct, frozen=True):
    """What a request is checked against."""

    keys: Mapping[str, Key]
    paths: tuple[str, ...] = ()
    """The paths that the provider signs. With none, the request's own is used."""
    tenant_id: str | None = None
    sign_query: bool = False

    def key(self, key_id: str) -> Key | None:
        return self.keys.get(key_id) or self.keys.get(ANY_KEY)


class Signature(Struct, gc=False):
    key_id: str
    timestamp: str
    signature: bytes
    nonce: str = ""


class Refusal(Exception):
    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail


class Scheme(ABC):
    """One provider's way to sign a webhook and to read the answer. The default is HMAC-SHA256."""

    header_names: tuple[str, ...]
    """As the provider spells them. These are stored with an event, so they must not include a credential."""
    credential_header: str | None = None
    example_key: Key
    """Public, for the sandbox and for made-up captures."""
    symmetric = True
    signs_path = False
    shared_between_tenants = False
    ticks_per_second = 1
    ack_rule = "with any 2xx"
    ack_body = '{"ok":true}'
    temporary_causes: frozenset[str] = frozenset()
    """Causes of refusal that may be temporary, and must not get a 4xx that stops the provider's retries."""

    @cached_property
    def header_keys(self) -> tuple[str, ...]:
        return tuple(name.lower() for name in self.header_names)

    @abstractmethod
    def parse_headers(self, headers: Mapping[str, str]) -> Signature: ...

    @abstractmethod
    def headers(self, claim: Signature, body: bytes) -> dict[str, str]:
        """The inverse of `parse_headers`."""

    def message(self, claim: Signature, path: str, body: bytes) -> bytes:
        return b"%b.%b" % (claim.timestamp.encode(), body)

    def signature(self, secret: str, message: bytes) -> bytes:
        signer = _keyed_hmac(secret).copy()
        signer.update(message)
        return signer.digest()

    def matches(self, secret: str, message: bytes, signature: bytes) -> bool:
        return hmac.compare_digest(self.signature(secret, message), signature)

    def verifying_secret(self, secret: str) -> str:
        """What a receiver holds for this key. Raises InputError if the text cannot be such a key."""
        if not secret or not secret.isprintable():
            raise InputError("The key is empty, or is more than one line of text.", code="invalid_key")
        return secret

    @abstractmethod
    def new_secret(self) -> str:
        """A random signing key, for tests."""

    def check_body(self, request: Request, trust: Trust) -> None:  # noqa: B027
        """Refuse an authentic body that contradicts the unsigned headers, or is for another tenant."""

    def acknowledges(self, status: int, body: bytes) -> bool:
        return 200 <= status < 300

    def retries(self, status: int | None) -> bool:
        """Whether the provider retries after this failed attempt. A status of None means no answer."""
        return True

    def signed_paths(self, request: Request, trust: Trust) -> tuple[str, ...]:
        if not self.signs_path:
            return ("",)
        own = request.path if trust.sign_query else request.path_without_query
        return trust.paths or ((own,) if own else ())

    def verify(self, request: Request, trust: Trust, now: float | None, tolerance: float = TOLERANCE) -> Key:
        """The key that signed the request. Without `now`, freshness and expiry are not judged."""
        claim = self.parse_headers(request.headers)
        key = trust.key(claim.key_id)
        if key is None:
            raise Refusal("unknown_key_id", f"No key has the id {claim.key_id}.")
        for path in self.signed_paths(request, trust):
            if self.matches(key.secret, self.message(claim, path, request.body), claim.signature):
                break
        else:
            raise Refusal("signature_mismatch", "The signature does not match.")
        if now is not None:
            if key.expired(now):
                raise Refusal("key_expired", f"The key {key.id} had expired.")
            if abs(now - int(claim.timestamp) / self.ticks_per_second) > tolerance:
                raise self._bad_timestamp(int(claim.timestamp), now, tolerance)
        self.check_body(request, trust)
        return key

    def verify_saved(self, request: Request, trust: Trust) -> Key:
        """For a capture of any age: the key must have been valid when it was signed."""
        key = self.verify(request, trust, None)
        if key.expired(self.signed_at(request)):
            raise Refusal("key_expired", f"The key {key.id} had expired when it was signed.")
        return key

    def signed_at(self, request: Request) -> float:
        return int(self.parse_headers(request.headers).timestamp) / self.ticks_per_second

    def is_signed(self, request: Request) -> bool:
        return any(name in request.headers for name in self.header_keys)

    def sign(self, body: bytes, path: str, key: Key, now: float, nonce: str) -> Request:
        claim = Signature(key.id, str(int(now * self.ticks_per_second)), b"", nonce)
        claim.signature = self.signature(key.secret, self.message(claim, path, body))
        return Request(path, {"content-type": "application/json", **self.headers(claim, body)}, body, now)

    def spell(self, headers: Mapping[str, str]) -> dict[str, str]:
        """Restore the provider's spelling of lower-cased header names."""
        names = ("Content-Type", self.credential_header or "", *self.header_names)
        spelling = {name.lower(): name for name in names}
        return {spelling.get(name, name): value for name, value in headers.items()}

    def _bad_timestamp(self, stamp: int, now: float, tolerance: float) -> Refusal:
        in_seconds = self.ticks_per_second == 1
        sent, wanted, ticks = ("milliseconds", "seconds", 1000) if in_seconds else ("seconds", "milliseconds", 1)
        if abs(now - stamp / ticks) <= tolerance:
            return Refusal("timestamp_unit", f"The timestamp is in {sent}, and must be in {wanted}.")
        age = now - stamp / self.ticks_per_second
        side = "old" if age > 0 else "in the future"
        return Refusal("timestamp_stale", f"The timestamp is {abs(age):.0f} s {side}; the window is {tolerance:g} s.")


@lru_cache(maxsize=32)
def _keyed_hmac(secret: str) -> hmac.HMAC:
    """An HMAC with its key set up, to be copied for each message.

    That is quicker than `hmac.digest`, which also releases the GIL on every call.
    """
    return hmac.new(secret.encode(errors="surrogateescape"), digestmod="sha256")


class Header:
    def __init__(self, name: str, pattern: str, form: str) -> None:
        self.name, self.key, self.form = name, name.lower(), form
        self._match = re.compile(pattern, re.ASCII).fullmatch

    def read(self, headers: Mapping[str, str]) -> str:
        value = headers.get(self.key)
        if value is None:
            raise Refusal("header_missing", f"The header {self.name} is missing.")
        if not self._match(value):
            raise Refusal("header_malformed", f"The header {self.name} is not {self.form}.")
        return value

    def require(self, headers: Mapping[str, str], signed: object) -> None:
        """An unsigned header must say what the signed body says."""
        if self.read(headers) != signed:
            raise Refusal("id_mismatch", f"{self.name} is {headers[self.key]}, but the body says {signed!r:.140}.")

    @classmethod
    def timestamp(cls, name: str) -> Self:
        return cls(name, r"\d{1,20}", "a Unix time in digits")

    @classmethod
    def id(cls, name: str) -> Self:
        return cls(name, r"[!-~]{1,128}", "an id of 1 to 128 visible ASCII characters")


def peek(decoder: msgspec.json.Decoder[T], body: bytes) -> T | None:
    """Decode a few fields. Returns None if the body is not a JSON object."""
    try:
        return decoder.decode(body)
    except (ValueError, RecursionError):
        return None


def header_value(value: Any) -> str:
    """The id, or `unknown` if a header cannot carry it."""
    return value if isinstance(value, str) and re.fullmatch(r"[!-~]{1,128}", value) else "unknown"
