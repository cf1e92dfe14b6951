"""What release 0.1.0 stored about transfers. The table `transfers_format1` exists only during an upgrade."""

from collections.abc import Collection, Iterator

from msgspec import Struct

from wsctl.inbox.repository.undecided import mark_where
from wsctl.providers.events import TransferState
from wsctl.store.database import Database, Row


class OldTransfer(Struct, gc=False):
    seq: int
    id: str
    subscription_id: str
    credit_key: str
    first_received_at: float
    state: TransferState
    provider_status: str
    payable: bool
    direction: str | None
    amount: str | None
    amount_raw: str | None
    asset: str | None
    network: str | None
    testnet: bool | None
    address: str | None
    contract: str | None
    coordinates: str | None
    tx_hash: str | None
    reference: str | None
    occurred_at: float | None
    event_ids: str
    hold: str | None
    releases: int
    forwarded: bool

    @property
    def creditable(self) -> bool:
        return self.state == "final" and bool(self.payable) and self.hold is None


_SELECT = f"SELECT {', '.join(OldTransfer.__struct_fields__)} FROM transfers_format1"


def exists(db: Database) -> bool:
    return db.has_table("transfers_format1")


def count(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM transfers_format1")) if exists(db) else 0


def chunks(db: Database, size: int) -> Iterator[list[OldTransfer]]:
    return ([OldTransfer(*row) for row in rows] for rows in _pages(db, f"{_SELECT} WHERE seq > ?", size))


def _pages(db: Database, sql: str, size: int) -> Iterator[list[Row]]:
    last = 0
    while rows := db.query(f"{sql} ORDER BY seq LIMIT ?", last, size):
        yield rows
        last = rows[-1][0]


def with_seqs(db: Database, seqs: Collection[int]) -> dict[int, OldTransfer]:
    return {row[0]: OldTransfer(*row) for row in db.query(f"{_SELECT} WHERE seq IN ?", [*seqs])}


def mark(db: Database, seqs: Collection[int]) -> None:
    db.each("INSERT INTO undecided VALUES (?, FALSE) ON CONFLICT DO NOTHING", [(seq,) for seq in seqs])


def unmark(db: Database, seqs: Collection[int]) -> None:
    db.query("DELETE FROM undecided WHERE transfer_seq IN ?", [*seqs])


def mark_linked(db: Database) -> None:
    """The transfers that cannot be decided alone: they share an id, a transaction or an event, or come from us."""
    for condition in (
        "id IN (SELECT id FROM transfers GROUP BY id HAVING count(*) > 1)",
        "tx_key IN (SELECT tx_key FROM transfers WHERE tx_key IS NOT NULL GROUP BY tx_key HAVING count(*) > 1)",
        "sender_key IN (SELECT address_key FROM watched_addresses)",
        "id IN (SELECT transfer_id FROM events WHERE reverts IS NOT NULL)",
        "id IN (SELECT transfer_id FROM events WHERE state = 'conflict' AND state <> 'accepted')",
    ):
        mark_where(db, condition)


def quarantined_reversal_digests(db: Database) -> set[str]:
    return set(db.column("SELECT digest FROM events WHERE reverts IS NOT NULL AND state = 'quarantined'"))


def has_messages(db: Database) -> bool:
    return bool(db.query("SELECT 1 FROM outbox LIMIT 1"))


def latest_message(db: Database, ids: Collection[str]) -> bytes:
    """The body of the last queued of these messages, or empty if none was queued."""
    return bytes(max(db.query("SELECT seq, body FROM outbox WHERE id IN ?", [*ids]), default=(0, b""))[1])


def unsent_messages(db: Database, size: int) -> Iterator[list[Row]]:
    return _pages(db, "SELECT seq, body FROM outbox WHERE seq > ? AND state <> 'delivered'", size)


def mark_credits(db: Database, seqs: Collection[int]) -> None:
    db.query("UPDATE outbox SET credits = TRUE WHERE seq IN ?", [*seqs])


def drop(db: Database) -> None:
    db.query("DROP TABLE transfers_format1")
    db.resume_numbering("transfers")
