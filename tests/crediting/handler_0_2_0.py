"""Credits deposits from the messages that `wsctl listen` forwards."""

import os
import sqlite3
from contextlib import closing, suppress

from standardwebhooks import Webhook, WebhookVerificationError

# Several secrets, with spaces between them, if your profiles do not share one.
webhooks = [Webhook(secret) for secret in os.environ["FORWARD_SECRET"].split()]

SCHEMA = """CREATE TABLE IF NOT EXISTS seen (id TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS credits (
    key TEXT PRIMARY KEY, address TEXT, reference TEXT, asset TEXT, amount TEXT, taken_back BOOLEAN, closed BOOLEAN)"""
SAVE = """INSERT INTO credits (key, address, reference, asset, amount, taken_back, closed)
    VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET
    address = excluded.address, reference = excluded.reference, asset = excluded.asset, amount = excluded.amount,
    taken_back = excluded.taken_back, closed = excluded.closed WHERE NOT closed"""


def verified(body: bytes, headers: dict[str, str]) -> dict | None:
    for webhook in webhooks:
        with suppress(WebhookVerificationError):
            return webhook.verify(body, headers)
    return None


def handle(body: bytes, headers: dict[str, str]) -> int:
    if (message := verified(body, headers)) is None:
        return 401
    if message["type"].startswith("transfer."):
        data = message["data"]
        # `amount` is in whole tokens. Never credit `amount_raw` in its place: that is a million times more, or worse.
        counts = data["creditable"] and data["amount"] is not None
        # These two are for good, even if an older message comes again after a restore.
        closed = message["type"] in ("transfer.reverted", "transfer.rejected")
        asset = data.get("symbol") or data["asset"]
        row = (data["credit_key"], data["address"], data["reference"], asset, data["amount"], not counts, closed)
        with closing(sqlite3.connect("credits.db")) as db, db:
            db.executescript(SCHEMA)
            # In one transaction with the credit: an attempt that timed out may be handled after the next message.
            if db.execute("INSERT OR IGNORE INTO seen VALUES (?)", [headers["webhook-id"]]).rowcount:
                db.execute(SAVE, row)
    return 204
