"""The stored format. A released migration is never edited: a change is a new one at the end."""

from wsctl.errors import InputError
from wsctl.store.database import Database

GENERATION = 1024
"""The indexes by hash, address and reference start with `seq / 1024`. New rows then touch a few pages however
large the store is, where random keys would touch a page each. A search probes once for each generation."""

MIGRATIONS = [
    """
    CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE sealed (name TEXT PRIMARY KEY, value {bytes} NOT NULL);
    CREATE TABLE stopped_subscriptions (id TEXT PRIMARY KEY);

    CREATE TABLE events (
        seq {serial},
        event_id TEXT NOT NULL,
        ordinal INTEGER NOT NULL,
        scope TEXT NOT NULL,
        digest TEXT NOT NULL,
        type TEXT NOT NULL,
        state TEXT NOT NULL,
        note TEXT,
        transfer_id TEXT,
        subscription_id TEXT,
        reverts TEXT,
        source TEXT NOT NULL,
        occurred_at DOUBLE PRECISION,
        received_at DOUBLE PRECISION NOT NULL,
        dated_at DOUBLE PRECISION NOT NULL,
        path TEXT,
        headers TEXT,
        body {bytes} NOT NULL
    );
    CREATE UNIQUE INDEX events_by_id ON events (event_id, ordinal);
    CREATE INDEX events_by_time ON events (received_at);
    CREATE INDEX events_by_target ON events (reverts) WHERE reverts IS NOT NULL;
    CREATE INDEX events_unusual ON events (state, received_at) WHERE state <> 'accepted';

    CREATE TABLE transfers (
        seq {serial},
        id TEXT NOT NULL,
        state TEXT NOT NULL,
        provider_status TEXT NOT NULL,
        credit_key TEXT NOT NULL,
        subscription_id TEXT NOT NULL,
        step INTEGER NOT NULL,
        payable BOOLEAN NOT NULL,
        direction TEXT,
        amount TEXT,
        amount_raw TEXT,
        asset TEXT,
        network TEXT,
        testnet BOOLEAN,
        address TEXT,
        contract TEXT,
        coordinates TEXT,
        tx_hash TEXT,
        reference TEXT,
        occurred_at DOUBLE PRECISION,
        first_received_at DOUBLE PRECISION NOT NULL,
        event_ids TEXT NOT NULL,
        hold TEXT,
        releases INTEGER NOT NULL,
        forwarded BOOLEAN NOT NULL
    );
    CREATE UNIQUE INDEX transfers_by_id ON transfers (id, subscription_id);
    CREATE INDEX transfers_by_time ON transfers ((coalesce(occurred_at, first_received_at)));
    CREATE INDEX transfers_by_hash ON transfers ((seq / 1024), (lower(substr(tx_hash, length(tx_hash) - 5))));
    CREATE INDEX transfers_by_address ON transfers ((seq / 1024), (lower(substr(address, length(address) - 5))));
    CREATE INDEX transfers_by_reference ON transfers ((seq / 1024), reference) WHERE reference IS NOT NULL;
    CREATE INDEX transfers_not_final ON transfers (state) WHERE state <> 'final';
    CREATE INDEX transfers_held ON transfers (hold) WHERE hold IS NOT NULL;

    CREATE TABLE outbox (
        seq {serial},
        id TEXT NOT NULL UNIQUE,
        stream TEXT NOT NULL,
        type TEXT NOT NULL,
        state TEXT NOT NULL,
        attempts INTEGER NOT NULL,
        error TEXT,
        created_at DOUBLE PRECISION NOT NULL,
        due_at DOUBLE PRECISION,
        body {bytes} NOT NULL
    );
    CREATE INDEX outbox_due ON outbox (due_at) WHERE due_at IS NOT NULL;
    CREATE INDEX outbox_unsent ON outbox (stream, seq) WHERE state <> 'delivered'
    """,
]

INBOX_TABLES = ("stopped_subscriptions", "events", "transfers", "outbox")
TABLES = ("meta", "sealed", *INBOX_TABLES)


def format_version(db: Database) -> int:
    version = int(db.meta("format") or 0) if db.has_table("meta") else 0
    if version > len(MIGRATIONS):
        raise InputError(
            f"{db.location} has format {version}, and this wsctl reads up to {len(MIGRATIONS)}.",
            "Upgrade wsctl. Nothing was changed.",
            code="format_too_new",
        )
    return version


def migrate(db: Database) -> None:
    """Bring the store to today's format, all or nothing."""
    if format_version(db) == len(MIGRATIONS):
        return
    with db.transaction():
        for script in MIGRATIONS[format_version(db) :]:  # another process may have been first
            for statement in script.format(**db.column_types).split(";"):
                db.query(statement)
        db.set_meta("format", len(MIGRATIONS))
