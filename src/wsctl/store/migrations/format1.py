"""Format 1, of release 0.1.0."""

from wsctl.store.database import Database


def apply(db: Database) -> None:
    db.query("CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
    db.query(f"CREATE TABLE sealed (name TEXT PRIMARY KEY, value {db.bytes_type} NOT NULL)")
    db.query("CREATE TABLE stopped_subscriptions (id TEXT PRIMARY KEY)")
    db.query(f"""CREATE TABLE events (
        seq {db.serial_type},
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
        body {db.bytes_type} NOT NULL
    )""")
    db.query("CREATE UNIQUE INDEX events_by_id ON events (event_id, ordinal)")
    db.query("CREATE INDEX events_by_time ON events (received_at)")
    db.query("CREATE INDEX events_by_target ON events (reverts) WHERE reverts IS NOT NULL")
    db.query("CREATE INDEX events_unusual ON events (state, received_at) WHERE state <> 'accepted'")
    db.query(f"""CREATE TABLE transfers (
        seq {db.serial_type},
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
    )""")
    db.query("CREATE UNIQUE INDEX transfers_by_id ON transfers (id, subscription_id)")
    db.query("CREATE INDEX transfers_by_time ON transfers ((coalesce(occurred_at, first_received_at)))")
    db.query(
        "CREATE INDEX transfers_by_hash ON transfers ((seq / 1024), (lower(substr(tx_hash, length(tx_hash) - 5))))"
    )
    db.query(
        "CREATE INDEX transfers_by_address ON transfers ((seq / 1024), (lower(substr(address, length(address) - 5))))"
    )
    db.query("CREATE INDEX transfers_by_reference ON transfers ((seq / 1024), reference) WHERE reference IS NOT NULL")
    db.query("CREATE INDEX transfers_not_final ON transfers (state) WHERE state <> 'final'")
    db.query("CREATE INDEX transfers_held ON transfers (hold) WHERE hold IS NOT NULL")
    db.query(f"""CREATE TABLE outbox (
        seq {db.serial_type},
        id TEXT NOT NULL UNIQUE,
        stream TEXT NOT NULL,
        type TEXT NOT NULL,
        state TEXT NOT NULL,
        attempts INTEGER NOT NULL,
        error TEXT,
        created_at DOUBLE PRECISION NOT NULL,
        due_at DOUBLE PRECISION,
        body {db.bytes_type} NOT NULL
    )""")
    db.query("CREATE INDEX outbox_due ON outbox (due_at) WHERE due_at IS NOT NULL")
    db.query("CREATE INDEX outbox_unsent ON outbox (stream, seq) WHERE state <> 'delivered'")
