"""Turning forwarding on and off, and signing what is forwarded as Standard Webhooks."""

import base64
import re

from wsctl.errors import InputError


def signing_key(secret: str) -> bytes:
    return base64.b64decode(secret.removeprefix("whsec_") + "==")


def check_forward_secret(secret: str) -> str:
    if (
        not re.fullmatch(r"(whsec_)?[A-Za-z0-9+/]{32,86}={0,2}", secret)
        or len(secret.removeprefix("whsec_").rstrip("=")) % 4 == 1
    ):
        hint = "Leave it unset, and `wsctl forwards enable` makes one."
        raise InputError("A forward-secret is whsec_ and 24 to 64 bytes in base64.", hint, code="invalid_key")
    return secret
