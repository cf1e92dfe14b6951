"""Format 2 adds claims to transfers, and tables for assets, addresses, nodes, rulings and the audit log.

Stored transfers are set aside in `transfers_format1`, and `inbox/upgrade.py` brings them back in the same transaction.
"""

from wsctl.store.database import Database


def apply(db: Database) -> None:
    _transfers(db)
    _inputs_of_decisions(db)
    _chains(db)
    db.query("ALTER TABLE outbox ADD COLUMN credits BOOLEAN NOT NULL DEFAULT FALSE")
    db.query("ALTER TABLE outbox ADD COLUMN leased BOOLEAN NOT NULL DEFAULT FALSE")
    db.query("ALTER TABLE outbox ADD COLUMN known BOOLEAN NOT NULL DEFAULT FALSE")
    db.query("ALTER TABLE outbox ADD COLUMN delivered_at DOUBLE PRECISION")
    db.query("ALTER TABLE outbox ADD COLUMN wait DOUBLE PRECISION NOT NULL DEFAULT 0")
    db.query("CREATE INDEX outbox_superseded ON outbox (due_at) WHERE state = 'superseded' AND leased")
    db.query("CREATE INDEX events_by_source ON events (source, received_at)")
    db.query(f"""CREATE TABLE audit (
        seq {db.serial_type},
        at DOUBLE PRECISION NOT NULL,
        actor TEXT NOT NULL,
        action TEXT NOT NULL,
        target TEXT NOT NULL,
        reason TEXT,
        detail TEXT
    )""")


def _transfers(db: Database) -> None:
    """The table is altered and not replaced, so that an operator's own views and grants stay."""
    if db.query("SELECT 1 FROM transfers LIMIT 1"):
        db.query("CREATE TABLE transfers_format1 AS SELECT * FROM transfers ORDER BY seq")
        db.query("CREATE UNIQUE INDEX transfers_format1_by_seq ON transfers_format1 (seq)")
        db.query("DELETE FROM transfers")
    db.query("DROP INDEX transfers_by_hash")
    # Release 0.1.0 reads these for every event. Without them, a `listen` of that release answers 503.
    for name in ("step", "coordinates", "event_ids", "forwarded"):
        db.query(f"ALTER TABLE transfers DROP COLUMN {name}")
    for column in (
        "decimals INTEGER",
        "chain TEXT",
        "symbol TEXT",
        "sender TEXT",
        "block_number BIGINT",
        "block_hash TEXT",
        "event_index BIGINT",
        "why_not TEXT",
        "holds TEXT",
        "rejected BOOLEAN",
        "counted BOOLEAN",
        "claimed BOOLEAN",
        "duplicate_of TEXT",
        "told TEXT",
        "updates INTEGER",
        "tx_key INTEGER",
        "sender_key INTEGER",
        f"claims {db.bytes_type}",
        "chain_status TEXT",
        "chain_ref TEXT",
        "chain_detail TEXT",
        "check_at DOUBLE PRECISION",
        "check_block BIGINT",
        "checked_at DOUBLE PRECISION",
        "withheld BOOLEAN",
        f"verdict {db.bytes_type}",
    ):
        db.query(f"ALTER TABLE transfers ADD COLUMN {column}")
    db.query("CREATE INDEX transfers_by_tx ON transfers (tx_key) WHERE tx_key IS NOT NULL")
    db.query("CREATE INDEX transfers_by_sender ON transfers (sender_key) WHERE sender_key IS NOT NULL")
    db.query("CREATE INDEX transfers_untold ON transfers (first_received_at) WHERE payable AND told IS NULL")


def _inputs_of_decisions(db: Database) -> None:
    db.query("ALTER TABLE stopped_subscriptions ADD COLUMN stopped_at DOUBLE PRECISION")
    db.query("ALTER TABLE stopped_subscriptions ADD COLUMN drained BOOLEAN NOT NULL DEFAULT TRUE")
    db.query("""CREATE TABLE assets (
        network TEXT NOT NULL,
        asset TEXT NOT NULL,
        chain TEXT,
        symbol TEXT,
        contract TEXT,
        decimals INTEGER,
        min_amount TEXT,
        testnet BOOLEAN,
        PRIMARY KEY (network, asset)
    )""")
    db.query("""CREATE TABLE address_book (
        address TEXT NOT NULL,
        chain TEXT NOT NULL,
        reference TEXT,
        role TEXT NOT NULL,
        since DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (address, chain)
    )""")
    db.query(f"""CREATE TABLE watched_addresses (
        seq {db.serial_type},
        address_key INTEGER NOT NULL,
        address TEXT NOT NULL,
        network TEXT NOT NULL,
        since DOUBLE PRECISION NOT NULL
    )""")
    db.query("CREATE INDEX watched_addresses_by_key ON watched_addresses (address_key)")
    db.query(f"""CREATE TABLE rulings (
        seq {db.serial_type},
        credit_key TEXT NOT NULL,
        action TEXT NOT NULL,
        at DOUBLE PRECISION NOT NULL,
        actor TEXT NOT NULL,
        reason TEXT,
        lifts TEXT NOT NULL DEFAULT '[]',
        overrules TEXT
    )""")
    db.query("CREATE INDEX rulings_by_key ON rulings (credit_key)")
    db.query("""CREATE TABLE unreadable_reversals (
        target TEXT NOT NULL,
        event_id TEXT NOT NULL,
        digest TEXT NOT NULL,
        PRIMARY KEY (target, digest)
    )""")
    db.query("CREATE TABLE confirmed_transfers (id TEXT PRIMARY KEY)")
    db.query("CREATE TABLE mentioned_transfers (id TEXT PRIMARY KEY)")
    db.query("CREATE TABLE undecided (transfer_seq BIGINT PRIMARY KEY, read_again BOOLEAN NOT NULL)")


def _chains(db: Database) -> None:
    db.query("CREATE INDEX transfers_waiting ON transfers (chain, check_at) WHERE chain_status = 'waiting'")
    db.query("CREATE INDEX transfers_by_awaited_block ON transfers (chain, check_block) WHERE check_block IS NOT NULL")
    db.query("""CREATE TABLE nodes (
        name TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        chain_id BIGINT NOT NULL,
        confirmations INTEGER,
        added_at DOUBLE PRECISION NOT NULL,
        final_block BIGINT NOT NULL,
        final_block_at DOUBLE PRECISION NOT NULL,
        scanned_block BIGINT NOT NULL,
        caught_up_at DOUBLE PRECISION NOT NULL,
        problem_code TEXT,
        problem TEXT,
        scan_problem TEXT
    )""")
    db.query("""CREATE TABLE scanned_blocks (
        chain TEXT NOT NULL,
        first_block BIGINT NOT NULL,
        last_block BIGINT NOT NULL,
        watched_seq BIGINT NOT NULL
    )""")
    db.query("CREATE INDEX scanned_blocks_by_end ON scanned_blocks (chain, last_block)")
    db.query("""CREATE TABLE postponed_logs (
        chain TEXT NOT NULL,
        due_at DOUBLE PRECISION NOT NULL,
        tx_hash TEXT NOT NULL,
        block_number BIGINT NOT NULL,
        contract TEXT NOT NULL,
        recipient TEXT NOT NULL,
        amount_raw TEXT NOT NULL
    )""")
    db.query("""CREATE TABLE subscriptions (
        id TEXT PRIMARY KEY,
        network TEXT NOT NULL,
        address TEXT NOT NULL,
        created_at DOUBLE PRECISION,
        reference TEXT,
        start_block BIGINT,
        stop_block BIGINT
    )""")
    db.query("CREATE INDEX subscriptions_by_address ON subscriptions (address)")
