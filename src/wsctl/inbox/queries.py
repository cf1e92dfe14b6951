"""Finding events and transfers."""

import time
from collections.abc import Iterator
from itertools import pairwise

from wsctl.inbox.records import SELECT_EVENTS, SELECT_TRANSFERS, StoredEvent, load_transfer
from wsctl.inbox.states import Transfer
from wsctl.store.database import Database, where
from wsctl.store.schema import GENERATION
from wsctl.times import span

MOMENT = "coalesce(occurred_at, first_received_at)"
"""`Transfer.moment`, as its index spells it."""


def events(
    db: Database,
    *,
    ids: list[str] | None = None,
    state: str | None = None,
    type: str | None = None,
    source: str | None = None,
    since: float | None = None,
    until: float | None = None,
    newest_first: bool = False,
) -> Iterator[StoredEvent]:
    clause, params = where(
        ("event_id IN ?", ids),
        ("state = ?", state),
        ("state <> 'accepted'", state not in (None, "accepted")),  # names the partial index
        ("lower(type) = ?", type and type.lower()),
        ("source = ?", source),
        ("received_at >= ?", since),
        ("received_at < ?", until),
    )
    order = _order(("received_at", "seq"), newest_first, selective=ids is not None)
    return (StoredEvent(*row) for row in db.stream(f"{SELECT_EVENTS} {clause} {order}", *params))


def events_of(db: Database, transfer: Transfer) -> list[StoredEvent]:
    owner = (transfer.id, transfer.subscription_id)
    found = events(db, ids=transfer.event_ids.split("\n"))
    return [event for event in found if (event.transfer_id, event.subscription_id) == owner]


def transfers(
    db: Database,
    *,
    ids: list[str] | None = None,
    tx_hash: str | None = None,
    address: str | None = None,
    reference: str | None = None,
    state: str | None = None,
    held: bool = False,
    since: float | None = None,
    until: float | None = None,
    newest_first: bool = False,
) -> Iterator[Transfer]:
    tx_hash = tx_hash and bare_hash(tx_hash)
    searching = any(value is not None for value in (tx_hash, address, reference))
    selective = searching or held or ids is not None
    unusual = state not in (None, "final")
    clause, params = where(
        ("id IN ?", ids),
        (f"seq / {GENERATION} IN ?", _generations(db) if searching else None),
        (_ends_with("tx_hash"), tx_hash[-6:] if tx_hash and len(tx_hash) >= 6 else None),
        ("lower(tx_hash) IN ?", None if tx_hash is None else [tx_hash, f"0x{tx_hash}"]),
        (_ends_with("address"), address.lower()[-6:] if address and len(address) >= 6 else None),
        ("lower(address) = ?", address and address.lower()),
        # Only hex addresses mean the same in any letter case.
        ("address = ?", address if address and not address.lower().startswith("0x") else None),
        ("reference = ?", reference),
        ("state || '' = ?" if selective else "state = ?", state),
        ("state <> 'final'", unusual and not selective),
        ("hold IS NOT NULL", held),
        (f"{MOMENT} >= ?", since),
        (f"{MOMENT} < ?", until),
    )
    order = _order((MOMENT, "seq"), newest_first, selective or unusual)
    return map(load_transfer, db.stream(f"{SELECT_TRANSFERS} {clause} {order}", *params))


def bare_hash(tx_hash: str) -> str:
    return tx_hash.strip().lower().removeprefix("0x")


def pending_ids(db: Database) -> list[str]:
    return [row[0] for row in db.query("SELECT id FROM transfers WHERE state = 'pending' AND state <> 'final'")]


def uncreditable_ids(db: Database, since: float | None) -> list[str]:
    real_money_in = "state = 'final' AND direction = 'in' AND testnet IS NOT TRUE"
    sql = f"SELECT id FROM transfers WHERE {MOMENT} >= ? AND {real_money_in} AND NOT payable"
    return [row[0] for row in db.query(sql, since or 0)]


def unforwarded_ids(db: Database, since: float, start: float) -> list[str]:
    sql = f"SELECT id FROM transfers WHERE {MOMENT} >= ? AND {MOMENT} < ? AND first_received_at >= ?"
    return [row[0] for row in db.query(f"{sql} AND state = 'final' AND payable AND NOT forwarded", since, start, start)]


def last_seq(db: Database) -> int:
    return int(db.value("SELECT max(seq) FROM events") or 0)


def synced_after(db: Database, seq: int) -> list[str]:
    return [
        row[0] for row in db.query("SELECT event_id FROM events WHERE seq > ? AND source = 'sync' ORDER BY seq", seq)
    ]


def contracts(db: Database) -> list[tuple[str, str, int]]:
    """How many transfers each network has in each token contract."""
    return db.query("SELECT network, contract, count(*) FROM transfers WHERE contract IS NOT NULL GROUP BY 1, 2")


def count_events(db: Database, state: str) -> int:
    return int(db.value("SELECT count(*) FROM events WHERE state = ? AND state <> 'accepted'", state))


def count_holds(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM transfers WHERE hold IS NOT NULL AND state <> 'reverted'"))


def last_event_at(db: Database) -> float | None:
    moment: float | None = db.value("SELECT max(received_at) FROM events")
    return moment


def last_sync_at(db: Database) -> float | None:
    moment = db.meta("last_sync")
    return float(moment) if moment else None


def freshness(db: Database) -> str:
    """How much a miss in the inbox can mean."""
    at = last_sync_at(db)
    when = f"The last sync was {span(time.time() - at)} ago" if at else "It has never been synced"
    return f"{when}: `wsctl events sync` asks the provider now."


def intake_counts(db: Database, edges: list[float]) -> list[int]:
    """How many events came between each edge and the next."""
    sql = "SELECT count(*) FROM events WHERE received_at >= ? AND received_at < ?"
    return [db.value(sql, start, end) for start, end in pairwise(edges)]


def _generations(db: Database) -> list[int]:
    return list(range((db.value("SELECT max(seq) FROM transfers") or 0) // GENERATION + 2))


def _ends_with(column: str) -> str:
    return f"lower(substr({column}, length({column}) - 5)) = ?"


def _order(columns: tuple[str, str], newest_first: bool, selective: bool) -> str:
    """`+ 0` keeps the planner from walking the time index when another index finds the few rows."""
    direction = " DESC" if newest_first else ""
    return f"ORDER BY {columns[0]}{' + 0' * selective}{direction}, {columns[1]}{direction}"
