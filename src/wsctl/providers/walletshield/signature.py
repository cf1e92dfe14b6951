"""HMAC-SHA256 over `timestamp.body`. The key is the whole `whsec_…` string, not its base64 decoding."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec

from wsctl.providers.signing import Header, Key, Request, Scheme, Signature, Trust, header_value, peek

TIMESTAMP = Header.timestamp("X-WS-Timestamp")
KEY_ID = Header.id("X-WS-Key-Id")
SIGNATURE = Header("X-WS-Signature", r"v1=[0-9a-f]{64}", "v1= and 64 lower-case hex digits")
EVENT_ID = Header.id("X-WS-Event-Id")
DELIVERY_ID = Header.id("X-WS-Delivery-Id")
ATTEMPT_ID = Header.id("X-WS-Attempt-Id")


class _Ids(msgspec.Struct, gc=False):
    event_id: Any = None
    delivery_id: Any = None


_ids = msgspec.json.Decoder(_Ids)


class WalletShieldScheme(Scheme):
    header_names = tuple(h.name for h in (TIMESTAMP, KEY_ID, SIGNATURE, EVENT_ID, DELIVERY_ID, ATTEMPT_ID))
    example_key = Key("key_example_001", "whsec_example_NOT_A_REAL_SECRET")
    # After a rotation, webhooks signed with the new key can arrive before wsctl has been given that key. And a wrong
    # clock can be corrected. In both cases a later retry can succeed.
    temporary_causes = frozenset({"unknown_key_id", "timestamp_stale", "timestamp_unit"})

    def parse_headers(self, headers: Mapping[str, str]) -> Signature:
        signature = bytes.fromhex(SIGNATURE.read(headers)[3:])
        return Signature(KEY_ID.read(headers), TIMESTAMP.read(headers), signature)

    def headers(self, claim: Signature, body: bytes) -> dict[str, str]:
        ids = peek(_ids, body) or _Ids()
        return {
            TIMESTAMP.key: claim.timestamp,
            KEY_ID.key: claim.key_id,
            SIGNATURE.key: f"v1={claim.signature.hex()}",
            EVENT_ID.key: header_value(ids.event_id),
            DELIVERY_ID.key: header_value(ids.delivery_id),
            ATTEMPT_ID.key: f"att_{claim.nonce}",
        }

    def check_body(self, request: Request, trust: Trust) -> None:
        # A body that is not JSON has no ids to contradict. It is authentic, so intake quarantines it.
        if ids := peek(_ids, request.body):
            EVENT_ID.require(request.headers, ids.event_id)
            DELIVERY_ID.require(request.headers, ids.delivery_id)

    def retries(self, status: int | None) -> bool:
        return status is None or status >= 500 or status in (408, 429)

    def new_secret(self) -> str:
        return f"whsec_{os.urandom(24).hex()}"


SCHEME = WalletShieldScheme()
