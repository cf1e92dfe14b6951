"""Ed25519 over `timestamp.body`, with one platform key for every tenant.

A verifying key is 64 hex digits, as WaaS publishes it. A signing key is a PKCS #8 PEM file, so that
the two can never be mistaken for each other.
"""

import base64
import os
import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import msgspec

from wsctl.errors import InputError
from wsctl.providers import ed25519
from wsctl.providers.signing import Header, Key, Refusal, Request, Scheme, Signature, Trust, header_value, peek

EVENT_ID = Header.id("X-WaaS-Event-Id")
EVENT_TYPE = Header.id("X-WaaS-Event-Type")
TIMESTAMP = Header.timestamp("X-WaaS-Timestamp")
SIGNATURE = Header("X-WaaS-Signature", r"[ -~]{1,1024}", "keyId=…,sig= and 128 lower-case hex digits")

_PKCS8_PREFIX = bytes.fromhex("302e020100300506032b657004220420")  # RFC 8410
_is_signature = re.compile(r"[0-9a-f]{128}").fullmatch
_tokens = re.compile(rb'"tenantId"\s*:\s*"([^"\\]*)"|"(?:[^"\\]|\\.)*+"?|[][{}]', re.DOTALL).finditer


class _Envelope(msgspec.Struct, rename="camel", gc=False):
    event_id: Any = None
    type: Any = None
    tenant_id: Any = None


_envelope = msgspec.json.Decoder(_Envelope)


def _tenant_of_damaged(body: bytes) -> str | None:
    """Finds the tenant in unparsable JSON.

    Only a top-level `tenantId` counts: nested values may be text that another tenant chose, in order to pass for ours.
    """
    depth, tenants = 0, set()
    for token in _tokens(body):
        if token[0] in b"[{":
            depth += 1
        elif token[0] in b"]}":
            depth -= 1
        elif depth == 1 and token[1]:
            tenants.add(token[1].decode("latin-1"))
    return tenants.pop() if len(tenants) == 1 else None


def _pem(seed: bytes) -> str:
    encoded = base64.b64encode(_PKCS8_PREFIX + seed).decode()
    return f"-----BEGIN PRIVATE KEY-----\n{encoded}\n-----END PRIVATE KEY-----"


def _seed(pem: str) -> bytes:
    match = re.fullmatch(r"-+BEGIN PRIVATE KEY-+\s+([A-Za-z0-9+/]{64})\s+-+END PRIVATE KEY-+", pem)
    if match and (der := base64.b64decode(match[1])).startswith(_PKCS8_PREFIX):
        return der[-32:]
    raise InputError(
        "Signing as WaaS takes an Ed25519 private key, and only WaaS has the platform's.",
        "Make a test pair with `wsctl keys generate --provider waas`, give your receiver the public "
        "half, and pass the private half as --key-file.",
        code="invalid_key",
    )


class WaasScheme(Scheme):
    header_names = (EVENT_ID.name, EVENT_TYPE.name, TIMESTAMP.name, SIGNATURE.name)
    example_key = Key("v1", _pem(sha256(b"waas example key").digest()))
    symmetric = False
    shared_between_tenants = True

    def parse_headers(self, headers: Mapping[str, str]) -> Signature:
        pairs = [part.strip().partition("=") for part in SIGNATURE.read(headers).split(",")]
        parts = {name: value for name, _, value in pairs}
        if len(parts) < len(pairs) or not parts.get("keyId") or not _is_signature(parts.get("sig", "")):
            raise Refusal("header_malformed", f"The header {SIGNATURE.name} is not {SIGNATURE.form}.")
        return Signature(parts["keyId"], TIMESTAMP.read(headers), bytes.fromhex(parts["sig"]))

    def headers(self, claim: Signature, body: bytes) -> dict[str, str]:
        envelope = peek(_envelope, body) or _Envelope()
        return {
            EVENT_ID.key: header_value(envelope.event_id),
            EVENT_TYPE.key: header_value(envelope.type),
            TIMESTAMP.key: claim.timestamp,
            SIGNATURE.key: f"keyId={claim.key_id},sig={claim.signature.hex()}",
        }

    def signature(self, secret: str, message: bytes) -> bytes:
        return ed25519.sign(_seed(secret), message)

    def matches(self, secret: str, message: bytes, signature: bytes) -> bool:
        return ed25519.verify(bytes.fromhex(secret), message, signature)

    def verifying_secret(self, secret: str) -> str:
        if "PRIVATE KEY" in secret:
            return ed25519.public_key(_seed(secret)).hex()
        if not re.fullmatch(r"[0-9a-fA-F]{64}", secret):
            hint = "`wsctl waas public-key` fetches it."
            raise InputError("A WaaS webhook key is a public key of 64 hex digits.", hint, code="invalid_key")
        return secret.lower()

    def check_body(self, request: Request, trust: Trust) -> None:
        envelope = peek(_envelope, request.body)
        tenant = envelope.tenant_id if envelope else _tenant_of_damaged(request.body)
        if trust.tenant_id and not (isinstance(tenant, str) and tenant.lower() == trust.tenant_id.lower()):
            raise Refusal("wrong_tenant", f"It is for the tenant {tenant!r:.140}, not {trust.tenant_id}.")
        if envelope:
            EVENT_ID.require(request.headers, envelope.event_id)
            EVENT_TYPE.require(request.headers, envelope.type)

    def new_secret(self) -> str:
        return _pem(os.urandom(32))


SCHEME = WaasScheme()
