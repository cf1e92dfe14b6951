"""Credits deposits from the messages that `wsctl listen` forwards."""

import os
import sqlite3
from contextlib import closing, suppress

from standardwebhooks import Webhook, WebhookVerificationError

# Several secrets, with spaces between them, if your profiles do not share one.
webhooks = [Webhook(secret) for secret in os.environ["FORWARD_SECRET"].split()]

SCHEMA = """CREATE TABLE IF NOT EXISTS seen (id TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS credits (key TEXT PRIMARY KEY, chain_ref TEXT UNIQUE,
    address TEXT, reference TEXT, asset TEXT, amount TEXT, taken_back BOOLEAN, closed BOOLEAN)"""
FOLLOW_LOG = "UPDATE OR REPLACE credits SET key = ? WHERE chain_ref = ?"
SAVE = """INSERT INTO credits (key, chain_ref, address, reference, asset, amount, taken_back, closed)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET chain_ref = excluded.chain_ref,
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
    if not message["type"].startswith("transfer."):
        return 204
    data = message["data"]
    # `amount` is in whole tokens. Never credit `amount_raw` in its place: that is a million times more, or worse.
    counts = data["creditable"] and data["amount"] is not None
    # These two are for good, even if an older message comes again after a restore.
    closed = message["type"] in ("transfer.reverted", "transfer.rejected")
    if counts or closed or data.get("taken_back", True):
        key, log = data["credit_key"], data.get("chain_ref") if counts else None
        asset = data.get("symbol") or data["asset"]
        row = (key, log, data["address"], data["reference"], asset, data["amount"], not counts, closed)
        with closing(sqlite3.connect("credits.db")) as db, db:
            db.executescript(SCHEMA)
            # Another profile, or a restored one, may know the same log by another key. The log keeps its one row.
            db.execute(FOLLOW_LOG, (key, log))
            # In one transaction with the credit: an attempt that timed out may be handled after the next message.
            if db.execute("INSERT OR IGNORE INTO seen VALUES (?)", [headers["webhook-id"]]).rowcount:
                db.execute(SAVE, row)
    return 204
