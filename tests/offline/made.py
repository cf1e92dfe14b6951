"""Captures signed here, without wsctl's own signing code."""

import hmac
import json
from hashlib import sha256
from pathlib import Path

from tests.support import DATA

CAPTURES = DATA / "captures"
NOW = 1792209600
SECRET = "whsec_example_NOT_A_REAL_SECRET"
PQPA_SECRET = "pqpa_example_NOT_A_REAL_SECRET"
BODY = b'{"event":"recharge","id":1}'


def key_of(provider):
    return CAPTURES / "keys" / f"{provider}.key"


def example(provider):
    return json.loads((CAPTURES / "valid" / f"{provider}.capture.json").read_bytes())


def pqpa_headers(body, path="/hook", secret=PQPA_SECRET, stamp=NOW * 1000):
    message = f"POST\n{path}\n{stamp}\nn1\n{sha256(body).hexdigest()}".encode()
    signature = hmac.digest(secret if isinstance(secret, bytes) else secret.encode(), message, "sha256")
    return {"X-Timestamp": str(stamp), "X-Nonce": "n1", "X-Signature": signature.hex()}


def pqpa(body=BODY, *, signed=None, path="/hook", signed_path="/hook", **settings):
    """A capture of `body`, whose signature is of `signed`."""
    headers = pqpa_headers(body if signed is None else signed, signed_path, **settings)
    return {"path": path, "headers": headers, "body": body.decode(), "received_at": NOW}


def save(content, name="capture"):
    if not isinstance(content, bytes | str):
        content = json.dumps(content)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def verdicts(wsctl, content, *more, status=0, provider="pqpa"):
    return wsctl.json("verify", save(content), "--key-file", key_of(provider), *more, status=status)


def refusal(wsctl, content, *more, **settings):
    (verdict,) = verdicts(wsctl, content, *more, status=1, **settings)
    assert verdict["valid"] is False
    return verdict


def error(wsctl, content, *more):
    return wsctl.error("verify", save(content), "--key-file", key_of("pqpa"), *more, status=2)


def as_edited(data):
    """The file as editors leave it."""
    lf = data.replace(b"\r\n", b"\n")
    crlf = lf.replace(b"\n", b"\r\n")
    return [data, lf, lf + b"\n", b"\xef\xbb\xbf" + crlf + b"\r\n"]
