"""Credits deposits from the messages that `wsctl listen` forwards."""

import os
import sqlite3
from contextlib import closing, suppress

from standardwebhooks import Webhook, WebhookVerificationError

# Several secrets, with spaces between them, if your profiles do not share one.
webhooks = [Webhook(secret) for secret in os.environ["FORWARD_SECRET"].split()]

SCHEMA = """CREATE TABLE IF NOT EXISTS seen (id TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS credits (key TEXT PRIMARY KEY, address TEXT, reference TEXT, asset TEXT, amount TEXT,
        taken_back BOOLEAN, closed TEXT, chain_ref TEXT);
    CREATE UNIQUE INDEX IF NOT EXISTS one_credit_a_log ON credits (chain_ref) WHERE NOT taken_back"""


def verified(body: bytes, headers: dict[str, str]) -> dict | None:
    for webhook in webhooks:
        with suppress(WebhookVerificationError):
            return webhook.verify(body, headers)
    return None


def handle(body: bytes, headers: dict[str, str]) -> int:
    if (message := verified(body, headers)) is None:
        return 401
    if message["type"].startswith("transfer."):
        with closing(sqlite3.connect("credits.db")) as db, db:
            db.executescript(SCHEMA)
            db.execute("BEGIN IMMEDIATE")
            apply(db, headers["webhook-id"], message["type"], message["data"])
    return 204


def apply(db: sqlite3.Connection, message_id: str, kind: str, data: dict) -> None:
    key, log = data["credit_key"], data.get("chain_ref")
    # `amount` is in whole tokens. Never credit `amount_raw` in its place: that is a million times more, or worse.
    counts = data["creditable"] and data["amount"] is not None
    in_ledger = counts or data.get("taken_back", True)
    # These two are for good, even if an older message comes again after a restore.
    closes = kind if kind in ("transfer.reverted", "transfer.rejected") else None
    if counts:  # Another profile, or a restored one, may pair logs and keys differently. Each log keeps its one row.
        if kind == "transfer.final":
            sql = "UPDATE credits SET key = chain_ref WHERE key = ? AND chain_ref <> ? AND NOT taken_back"
            db.execute(sql, (key, log))
        sql = "UPDATE OR REPLACE credits SET key = ?, reference = coalesce(reference, ?)"
        db.execute(f"{sql} WHERE chain_ref = ? AND NOT taken_back", (key, data["reference"], log))
    # In one transaction with the credit: an attempt that timed out may be handled after the next message.
    is_new = db.execute("INSERT OR IGNORE INTO seen VALUES (?)", [message_id]).rowcount
    # If a rejected key has come again for other money, it stays closed to all but that money.
    all_but_this = f"all but {data['amount']} to {data['address']} in {data.get('tx_hash')}"
    if is_new and any(hold["code"] == "reused_id" for hold in data.get("holds", ())):
        db.execute("UPDATE credits SET closed = ? WHERE key = ? AND closed IS NOT NULL", (all_but_this, key))
    found = db.execute("SELECT closed, chain_ref FROM credits WHERE key = ?", [key]).fetchone()
    closed_by, old_log = found or (None, None)
    # What the chain backs outranks a mere claim under the same key, in whichever order the two come.
    is_disproved = closed_by == "transfer.reverted" and log and not old_log
    is_closed = closed_by and not (is_disproved or (counts and closed_by == all_but_this))
    is_mere_claim = old_log and not (log or in_ledger)
    if is_new and (in_ledger or closes) and not (is_closed or is_mere_claim):
        asset = data.get("symbol") or data["asset"]
        row = (key, data["address"], data["reference"], asset, data["amount"], not counts, closes, log or old_log)
        db.execute("INSERT OR REPLACE INTO credits VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
