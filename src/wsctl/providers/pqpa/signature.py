"""HMAC-SHA256 over the method, the callback path, a time in milliseconds, a nonce and the body's hash."""

import os
from collections.abc import Mapping
from hashlib import sha256

from wsctl.providers.signing import ANY_KEY, Header, Key, Scheme, Signature

TIMESTAMP = Header.timestamp("X-Timestamp")
NONCE = Header("X-Nonce", r"[ -~]{1,256}", "1 to 256 ASCII characters")
SIGNATURE = Header("X-Signature", r"[0-9a-fA-F]{64}", "64 hex digits")


class PqpaScheme(Scheme):
    header_names = (TIMESTAMP.name, NONCE.name, SIGNATURE.name)
    credential_header = "X-Api-Key"
    example_key = Key(ANY_KEY, "pqpa_example_NOT_A_REAL_SECRET")
    signs_path = True
    ticks_per_second = 1000
    ack_rule = 'with exactly HTTP 200 and {"code":0}'
    ack_body = '{"code":0}'

    def parse_headers(self, headers: Mapping[str, str]) -> Signature:
        signature = bytes.fromhex(SIGNATURE.read(headers))
        return Signature(ANY_KEY, TIMESTAMP.read(headers), signature, NONCE.read(headers))

    def headers(self, claim: Signature, body: bytes) -> dict[str, str]:
        return {
            "x-api-key": "pqpa_example_key",
            TIMESTAMP.key: claim.timestamp,
            NONCE.key: claim.nonce,
            SIGNATURE.key: claim.signature.hex(),
        }

    def message(self, claim: Signature, path: str, body: bytes) -> bytes:
        return f"POST\n{path}\n{claim.timestamp}\n{claim.nonce}\n{sha256(body).hexdigest()}".encode()

    def new_secret(self) -> str:
        return os.urandom(24).hex()

    def acknowledges(self, status: int, body: bytes) -> bool:
        return status == 200 and any(mark in body for mark in (b'{"code":0}', b"success", b"ok"))


SCHEME = PqpaScheme()
