"""Format 3 adds the ledger and the backlog. `inbox/upgrade/` gives each stored credit its entry, in one transaction.

No column is dropped, since an operator's own view may use any of them.
"""

import os

from wsctl.store.database import Database


def apply(db: Database) -> None:
    db.query(f"""CREATE TABLE ledger (
        seq {db.serial_type},
        at DOUBLE PRECISION NOT NULL,
        kind TEXT NOT NULL,
        credit_key TEXT NOT NULL,
        transfer_id TEXT NOT NULL,
        amount TEXT,
        amount_raw TEXT,
        decimals INTEGER,
        asset TEXT,
        network TEXT,
        chain TEXT,
        symbol TEXT,
        contract TEXT,
        address TEXT,
        reference TEXT,
        tx_hash TEXT,
        block_number BIGINT,
        block_hash TEXT,
        occurred_at DOUBLE PRECISION,
        basis TEXT NOT NULL,
        chain_ref TEXT,
        reason TEXT,
        actor TEXT NOT NULL,
        key_index INTEGER NOT NULL
    )""")
    db.query("CREATE INDEX ledger_by_key ON ledger (key_index)")
    db.query("CREATE INDEX ledger_by_time ON ledger (at)")

    db.query("ALTER TABLE transfers ADD COLUMN basis TEXT")
    db.query("ALTER TABLE transfers ADD COLUMN disputes TEXT")
    # The column held one verdict, and now holds a list. In msgpack, this byte starts a list of one.
    db.query(f"UPDATE transfers SET verdict = CAST(? || verdict AS {db.bytes_type}) WHERE verdict IS NOT NULL", b"\x91")
    db.query("CREATE INDEX transfers_disputed ON transfers (seq) WHERE disputes IS NOT NULL")
    db.query("CREATE INDEX transfers_found ON transfers (seq) WHERE subscription_id = 'chain scan'")
    db.query("""CREATE INDEX transfers_without_hash ON transfers (lower(address))
        WHERE tx_hash IS NULL AND address IS NOT NULL AND payable""")
    db.query("CREATE INDEX transfers_due ON transfers (chain, check_at) WHERE check_at IS NOT NULL")
    db.query("DROP INDEX transfers_waiting")
    db.query("CREATE INDEX transfers_waiting ON transfers (chain) WHERE why_not = 'awaiting_chain'")
    db.query("""CREATE UNIQUE INDEX one_owner_for_each_log ON transfers (chain_ref)
        WHERE chain_ref IS NOT NULL AND payable AND counted""")

    db.query("""CREATE TABLE former_owners (
        address TEXT, chain TEXT, reference TEXT, reassigned_at DOUBLE PRECISION, PRIMARY KEY (address, chain))""")
    db.query("CREATE TABLE ruled_transactions (tx_key BIGINT NOT NULL, seq BIGINT NOT NULL, PRIMARY KEY (tx_key, seq))")
    db.query("ALTER TABLE assets ADD COLUMN trust_provider BOOLEAN")
    db.query("ALTER TABLE address_book ADD COLUMN reassigned_at DOUBLE PRECISION")
    db.query("CREATE INDEX book_by_reference ON address_book (reference)")
    db.query("CREATE INDEX outbox_by_stream ON outbox ((seq / 1024), (substr(stream, length(stream) - 5)))")
    db.query("ALTER TABLE rulings ADD COLUMN reference TEXT")

    db.query("ALTER TABLE nodes ADD COLUMN node_count INTEGER NOT NULL DEFAULT 1")
    db.query("ALTER TABLE nodes ADD COLUMN advanced_at DOUBLE PRECISION")
    db.query("ALTER TABLE nodes ADD COLUMN reread_block BIGINT")
    db.query("UPDATE nodes SET advanced_at = final_block_at, reread_block = scanned_block")
    db.query("""CREATE TABLE skipped_blocks (
        chain TEXT NOT NULL,
        first_block BIGINT NOT NULL,
        last_block BIGINT NOT NULL,
        at DOUBLE PRECISION NOT NULL
    )""")
    for chain, detail, at in db.query("SELECT target, detail, at FROM audit WHERE action = 'chain.skip'"):
        _, first, _, last = detail.split()  # blocks FIRST to LAST
        db.query("INSERT INTO skipped_blocks VALUES (?, ?, ?, ?)", chain, int(first), int(last), at)

    _backlog(db)


def _backlog(db: Database) -> None:
    db.set_meta("store_id", os.urandom(4).hex())
    db.query(f"""CREATE TABLE backlog (
        seq {db.serial_type},
        at DOUBLE PRECISION NOT NULL,
        events INTEGER NOT NULL,
        data {db.bytes_type} NOT NULL
    )""")
    db.query(f"CREATE TABLE unlogged (seq {db.serial_type}, data {db.bytes_type} NOT NULL)")
    if db.is_shared:  # These rows last a moment, so compressing them would only take time.
        db.query("ALTER TABLE backlog ALTER COLUMN data SET STORAGE EXTERNAL")
        db.query("ALTER TABLE unlogged ALTER COLUMN data SET STORAGE EXTERNAL")
