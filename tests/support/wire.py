"""Signed webhooks, built from the providers' documents and samples without any of wsctl's code."""

import hashlib
import hmac
import json
import time
from functools import cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support import DATA

PROVIDERS = ("waas", "pqpa", "walletshield")
TENANT = "0191f0aa-1b2c-7d3e-8f40-5a6b7c8d9e0f"
KEYS = {provider: (DATA / "captures" / "keys" / f"{provider}.key").read_text().strip() for provider in PROVIDERS}
KEY_IDS = {"waas": "v1", "walletshield": "key_example_001"}
USDT = "0xdac17f958d2ee523a2206206994597c13d831ec7"
ON_BSC = {"network": "bsc-mainnet", "chain": "BSC", "token_contract": "0x55d398326f99059ff775485246999027b3197955"}
ON_BSC |= {"decimals": 18, "amount_raw": "12500000000000000000"}
SUBSCRIBED = ON_BSC | {"block_number": 10**9}
"""Fits a subscription on BSC that the sandbox has just made, whichever block that began at."""
MONEY = {"amountRaw": "12500000", "assetId": "USDT"}
"""What WaaS's own sample leaves out, under the names that wsctl assumes."""
WALLET = "0x" + "22" * 20
PAID = MONEY | {"address": WALLET}
"""A WaaS deposit that says enough to be credited."""
_WAAS_SIGNER = Ed25519PrivateKey.from_private_bytes(hashlib.sha256(b"waas example key").digest())


@cache
def _sample_text(provider, name):
    return (DATA / "samples" / provider / f"{name}.json").read_bytes()


def sample(provider, name, **changes):
    return json.loads(_sample_text(provider, name)) | changes


def sign(provider, event, *, body=None, age=0, key=None, key_id=None, path=None):
    """A capture. `body` replaces the bytes, and the id headers still come from `event`."""
    body, key = body or json.dumps(event, ensure_ascii=False), key or KEYS[provider]
    now, path = str(int(time.time() - age)), path or f"/{provider}/webhook"
    if provider == "waas":
        signature = _WAAS_SIGNER.sign(f"{now}.{body}".encode()).hex()
        headers = {"X-WaaS-Event-Id": event["eventId"], "X-WaaS-Event-Type": event["type"], "X-WaaS-Timestamp": now}
        headers["X-WaaS-Signature"] = f"keyId={key_id or 'v1'},sig={signature}"
    elif provider == "pqpa":
        message = f"POST\n{path}\n{now}000\nnonce\n{hashlib.sha256(body.encode()).hexdigest()}"
        headers = {"X-Api-Key": "pqpa_example_key", "X-Timestamp": f"{now}000", "X-Nonce": "nonce"}
        headers["X-Signature"] = hmac.digest(key.encode(), message.encode(), "sha256").hex()
    else:
        headers = {"X-WS-Timestamp": now, "X-WS-Key-Id": key_id or KEY_IDS[provider], "X-WS-Attempt-Id": "att_1"}
        headers |= {"X-WS-Event-Id": event["event_id"], "X-WS-Delivery-Id": event["delivery_id"]}
        headers["X-WS-Signature"] = "v1=" + hmac.digest(key.encode(), f"{now}.{body}".encode(), "sha256").hex()
    return {"method": "POST", "path": path, "headers": {"Content-Type": "application/json", **headers}, "body": body}


def raw(capture):
    body = capture["body"].encode()
    head = "".join(f"{name}: {value}\r\n" for name, value in capture["headers"].items())
    return f"POST {capture['path']} HTTP/1.1\r\nHost: x\r\n{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def activity(stage, number=1, **changes):
    """A mainnet stage (detected, finalized or reverted) of one WalletShield deposit of 12.5."""
    name = {"detected": "activity-detected", "finalized": "two-phase-confirmed", "reverted": "detected-reverted"}
    event = sample("walletshield", name[stage], network="ethereum-mainnet", is_testnet=False, token_contract=USDT)
    event |= {"event_id": f"evt_{stage}_{number}", "delivery_id": f"dlv_{stage}_{number}"}
    event |= {"activity_id": f"act_{number}", "tx_hash": f"0x{number:064x}"}
    if stage == "reverted":
        event |= {"reverts_event_id": f"evt_finalized_{number}", "reverts_activity_id": f"act_{number}"}
    return event | {"to": changes.get("address", WALLET)} | changes


def transaction(status, event_id=None, **data):
    event = sample("waas", "transaction-status-updated", eventId=event_id or f"evt-{status}")
    return event | {"data": {"id": "tx-1", "kind": "DEPOSIT", "status": status, **data}}


def waas_event(kind, **data):
    return sample("waas", "transaction-status-updated", eventId=f"evt-{kind}", type=kind, data=data)


def pulled(event):
    return {name: value for name, value in event.items() if name != "delivery_id"}
