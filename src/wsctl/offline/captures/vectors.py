"""Test vectors: a signed request with its key and its time, in the JSON shape that WalletShield publishes."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

from wsctl import jsontext
from wsctl.errors import InputError
from wsctl.files import MIB, read_bytes
from wsctl.offline.captures import json_views
from wsctl.offline.captures.capture import Capture, source_name
from wsctl.providers import PROVIDERS, recognise
from wsctl.providers.provider import Provider
from wsctl.providers.signing import ANY_KEY, MAX_BODY, TOLERANCE, Key, Request, Trust, fold_headers

MAX_FILE = 16 * MIB
_SHAPE = (
    "A vector has raw_body_utf8, headers, verification_now_unix_seconds, and signing_secret or public_key. "
    "For a capture, leave out --vector."
)

_Seconds = Annotated[float, Meta(ge=0, le=10**15)]


class _Fields(Struct):
    raw_body_utf8: Raw
    headers: dict[str, str | int]
    verification_now_unix_seconds: _Seconds | None = None
    allowed_clock_skew_seconds: _Seconds = TOLERANCE
    signing_secret: str | None = None
    public_key: str | None = None
    path: str | None = None
    tenant_id: str | None = None
    provider: str = ""
    expect: str = "valid"
    timestamp: str | int | None = None
    key_id: str | None = None
    signature: str | None = None


class Vector(Struct):
    capture: Capture
    trust: Trust
    tolerance: float
    expects_valid: bool
    copies: dict[str, str]
    """The top-level values that repeat what the headers say."""

    def contradiction(self) -> tuple[str, str] | None:
        """The cause and the detail, if the top-level `timestamp`, `key_id` or `signature` disagrees with
        the headers.
        """
        in_headers = _copies(self.capture.provider, self.capture.request)
        for name, value in self.copies.items():
            if name not in in_headers or value == in_headers[name]:
                continue
            if name == "signature" and value == in_headers[name].split("=")[-1]:  # The header's label is optional.
                continue
            detail = f"The vector's `{name}` is {value:.160}, but its headers were signed with {in_headers[name]}."
            return "id_mismatch" if name == "key_id" else "signature_mismatch", f"{detail} Make the two agree."
        return None


def read_vectors(path: Path, now: float | None, signed_path: str | None) -> Iterator[Vector]:
    """`now` and `signed_path` override the file's."""
    source = name = source_name(path)
    try:
        value = json_views.checked(memoryview(read_bytes(path, MAX_FILE)), name)
        several = json_views.is_array(value)
        for number, item in enumerate(json_views.items(value) if several else [value], 1):
            source = f"{name}#{number}" if several else name
            yield _vector(source, item, now, signed_path)
    except ValueError as problem:
        raise InputError(f"{source} is not a vector: {problem}.", _SHAPE, code="invalid_vector") from None


def _vector(source: str, item: Raw, now: float | None, signed_path: str | None) -> Vector:
    # The sizes are checked first, since looking for a repeated key builds every value.
    fields = json_views.read(item, _Fields, strict=False)
    text = json_views.text(fields.raw_body_utf8)
    if text is None or len(body := text.encode()) > MAX_BODY:
        raise ValueError(f"`raw_body_utf8` is not text within the limit of {MAX_BODY // MIB} MiB")
    if len(item) - len(fields.raw_body_utf8) > json_views.MAX_FIELD:
        raise ValueError(f"without its body it is larger than the limit of {json_views.MAX_FIELD // 1024} KiB")
    jsontext.decode_unambiguous(bytes(item))
    headers = fold_headers([(name, str(value)) for name, value in fields.headers.items()])
    provider = recognise(headers) or PROVIDERS.get(fields.provider.lower())
    if provider is None:
        raise ValueError("its headers match no provider")
    if fields.expect.lower() not in ("valid", "invalid"):
        raise ValueError('`expect` is neither "valid" nor "invalid"')
    scheme, path = provider.scheme, signed_path or fields.path
    now = fields.verification_now_unix_seconds if now is None else now
    key_field = _key_field(provider)
    secret = getattr(fields, key_field)
    required = {key_field: secret, "verification_now_unix_seconds": now}
    if scheme.signs_path:
        required["path"] = path or None
    for name, value in required.items():
        if value is None:
            raise ValueError(f"it has no `{name}`, which a {provider.title} vector needs")
    try:
        key = Key(ANY_KEY, scheme.verifying_secret(secret))
    except InputError as problem:
        raise ValueError(f"its `{key_field}` is unusable. {problem.message[:-1]}") from None
    copies = {name: getattr(fields, name) for name in ("timestamp", "key_id", "signature")}
    return Vector(
        Capture(source, provider, Request(path, headers, body, now)),
        Trust({ANY_KEY: key}, (path,) if path else (), fields.tenant_id),
        fields.allowed_clock_skew_seconds,
        fields.expect.lower() == "valid",
        {name: str(value) for name, value in copies.items() if value is not None},
    )


def make_vector(capture: Capture, trust: Trust) -> dict[str, Any]:
    """Signs the same body and time with a throwaway key. No header of the capture is copied."""
    provider, scheme, request = capture.provider, capture.provider.scheme, capture.request
    try:
        body = request.body.decode()
    except UnicodeDecodeError:
        raise InputError(f"The body in {capture.source} is not UTF-8, which a vector cannot hold.") from None
    if scheme.symmetric and any(key.secret in body for key in trust.keys.values()):
        raise InputError(f"The body in {capture.source} holds the real secret, so no vector is made of it.")
    claim = scheme.parse_headers(request.headers)
    key = Key(claim.key_id, scheme.new_secret())
    now = int(claim.timestamp) // scheme.ticks_per_second
    path = scheme.signed_paths(request, trust)[0]
    signed = scheme.sign(request.body, path, key, now, os.urandom(16).hex())
    signed.headers.pop((scheme.credential_header or "").lower(), None)
    return {
        _key_field(provider): scheme.verifying_secret(key.secret),
        **({"path": path} if scheme.signs_path else {}),
        **_copies(provider, signed),
        "raw_body_utf8": body,
        "verification_now_unix_seconds": now,
        "allowed_clock_skew_seconds": TOLERANCE,
        "headers": scheme.spell(signed.headers),
    }


def _key_field(provider: Provider) -> str:
    return "signing_secret" if provider.scheme.symmetric else "public_key"


def _copies(provider: Provider, request: Request) -> dict[str, str]:
    claim = provider.scheme.parse_headers(request.headers)
    return {
        "timestamp": claim.timestamp,
        **({"key_id": claim.key_id} if claim.key_id != ANY_KEY else {}),
        "signature": next(value for value in request.headers.values() if claim.signature.hex() in value.lower()),
    }
