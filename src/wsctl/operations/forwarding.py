"""Turning forwarding on and off, and signing what is forwarded as Standard Webhooks."""

import base64
import hmac
import os
import re
import time
from contextlib import closing
from typing import NamedTuple

from wsctl.batches import batched
from wsctl.errors import InputError
from wsctl.inbox import outbox
from wsctl.inbox.ledger import Ledger
from wsctl.inbox.records import SELECT_EVENTS, StoredEvent
from wsctl.profile.profile import Profile
from wsctl.urls import check_url

_CLOCK_SLACK = 3600  # an event is received after it occurs, but by another clock


class Destination(NamedTuple):
    url: str
    key: bytes

    def headers(self, message_id: str, body: bytes, now: float) -> dict[str, str]:
        timestamp = str(int(now))
        signature = hmac.digest(self.key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
        return {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }


def check_forward_secret(secret: str) -> str:
    if not re.fullmatch(r"(whsec_)?([A-Za-z0-9+/]{4}){8,21}([A-Za-z0-9+/]{2,3}={0,2})?", secret):
        hint = "Leave it unset, and `wsctl forwards enable` makes one."
        raise InputError("A forward-secret is whsec_ and 24 to 64 bytes in base64.", hint, code="invalid_key")
    return secret


def destination(profile: Profile) -> Destination | None:
    url = profile.vault.get("forward-url", str)
    secret = url and profile.keys.credentials().get("forward-secret")
    return Destination(url, base64.b64decode(secret.removeprefix("whsec_") + "==")) if url and secret else None


def enable(profile: Profile, url: str, since: float | None) -> tuple[float, int]:
    """Returns the time from which changes are forwarded, and how many stored ones that queued."""
    check_url(url, "The URL")
    with profile.db.transaction():
        only_the_url = since is None and outbox.forward_since(profile.db) is not None
        if since is None:
            # Whole seconds, since providers round their times down.
            since = outbox.forward_since(profile.db) or int(time.time())
        if "forward-secret" not in profile.keys.credentials():
            profile.keys.set_credential("forward-secret", f"whsec_{base64.b64encode(os.urandom(32)).decode()}")
        profile.vault.put("forward-url", url)
        profile.db.set_meta("forward_since", since)
    return since, 0 if only_the_url else _queue_stored(profile, since)


def disable(profile: Profile) -> None:
    """Nothing more is queued or sent. What is queued stays, for the next `enable`."""
    with profile.db.transaction():
        profile.vault.delete("forward-url")
        profile.db.set_meta("forward_since", None)


def _queue_stored(profile: Profile, since: float) -> int:
    """In short transactions, so that a running `listen` keeps acknowledging."""
    db, provider, queued = profile.db, profile.provider.name, 0
    sql = """SELECT seq, transfer_id, subscription_id, dated_at FROM events
        WHERE received_at >= ? AND (transfer_id IS NOT NULL OR state = 'accepted') ORDER BY received_at"""
    with closing(db.reopen()) as reading:
        for rows in batched(reading.stream(sql, since - _CLOCK_SLACK), 500):
            with db.transaction():
                ledger = Ledger(db, provider, [row[1] for row in rows if row[1]])
                for seq, transfer_id, subscription_id, dated_at in rows:
                    if transfer := ledger.get(transfer_id, subscription_id):
                        ledger.announce(transfer, dated_at)
                    elif transfer_id is None and ledger.forwards(dated_at):
                        event = StoredEvent(*db.query(f"{SELECT_EVENTS} WHERE seq = ?", seq)[0])
                        ledger.messages.append(outbox.event_message(provider, event))
                queued += ledger.save()
            time.sleep(0.02)  # SQLite's lock is not fair
    return queued
