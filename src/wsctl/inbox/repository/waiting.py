"""The deposits that wait for a chain's verdict, and when each is to be asked about."""

from collections.abc import Iterable
from typing import NamedTuple

from wsctl.inbox.repository import index_key
from wsctl.inbox.repository.transfers import MOMENT
from wsctl.inbox.repository.undecided import mark_where
from wsctl.store.database import Database

_WAITING = "why_not = 'awaiting_chain'"  # partial index
_SCHEDULED = "check_at IS NOT NULL"  # partial index


class ChainBacklog(NamedTuple):
    deposits: int
    oldest_at: float | None


def due_seqs(db: Database, chain: str, now: float, limit: int) -> list[int]:
    sql = f"SELECT seq FROM transfers WHERE {_SCHEDULED} AND chain = ? AND check_at <= ? ORDER BY check_at LIMIT ?"
    return db.column(sql, chain, now, limit)


def waiting_seqs(db: Database, chain: str) -> list[int]:
    """The deposits that are to be checked, and those that wait and cannot be."""
    sql = f"""SELECT seq FROM transfers WHERE {_SCHEDULED} AND chain = ?
        UNION SELECT seq FROM transfers WHERE {_WAITING} AND chain = ?"""
    return db.column(sql, chain, chain)


def deposit_seqs(db: Database, chain: str, since: float, checked_before: float) -> list[int]:
    """The final deposits, except those verified since `checked_before`."""
    sql = f"""SELECT seq FROM transfers WHERE {MOMENT} >= ? AND chain = ? AND state = 'final' AND direction = 'in'
        AND coalesce(why_not, '') NOT IN ('not_a_deposit', 'dust', 'internal', 'rejected')
        AND (coalesce(checked_at, 0) < ? OR chain_status <> 'verified')"""
    return db.column(sql, since, chain, checked_before)


def contradicted_seqs(db: Database, chain: str, checked_since: float) -> list[int]:
    sql = "SELECT seq FROM transfers WHERE chain = ? AND chain_status = 'contradicted' AND checked_at >= ?"
    return db.column(sql, chain, checked_since)


def reschedule(db: Database, retries: Iterable[tuple[str, float, int | None, int]]) -> None:
    """Each retry is a `chain_detail`, a `check_at`, a `check_block` and the transfer's `seq`."""
    sql = "UPDATE transfers SET chain_detail = ?, check_at = ?, check_block = ? WHERE seq = ? AND check_at IS NOT NULL"
    db.each(sql, [*retries])


def lowest_awaited_block(db: Database, chain: str, received_since: float) -> int | None:
    sql = """SELECT min(check_block) FROM transfers
        WHERE check_block IS NOT NULL AND chain = ? AND first_received_at >= ?"""
    block: int | None = db.value(sql, chain, received_since)
    return block


def wake(db: Database, chain: str, final_block: int) -> None:
    """Check at once the deposits that waited for a block which is now final."""
    sql = """UPDATE transfers SET check_at = 0, check_block = NULL
        WHERE check_block IS NOT NULL AND chain = ? AND check_block <= ?"""
    db.query(sql, chain, final_block)


def wake_all(db: Database, chain: str) -> None:
    db.query(f"UPDATE transfers SET check_at = 0 WHERE {_SCHEDULED} AND chain = ? AND check_at > 0", chain)


def backlog(db: Database, chain: str) -> ChainBacklog:
    sql = f"SELECT count(*), min(first_received_at) FROM transfers WHERE {_WAITING} AND chain = ? AND counted"
    return ChainBacklog(*db.query(sql, chain)[0])


def overdue(db: Database, chain: str, received_before: float, limit: int) -> list[tuple[str, str]]:
    """The id and reason of the oldest deposits that the node has been asked about for too long."""
    sql = f"""SELECT id, chain_detail FROM transfers WHERE {_WAITING} AND chain = ? AND counted AND {_SCHEDULED}
        AND first_received_at < ? ORDER BY first_received_at LIMIT ?"""
    return db.query(sql, chain, received_before, limit)


def impossible_to_check(db: Database) -> list[tuple[str, int, str]]:
    """For each reason why waiting deposits cannot be checked: that reason, how many, and the id of one."""
    return db.query(f"""SELECT chain_detail, count(*), min(id) FROM transfers
        WHERE {_WAITING} AND counted AND check_at IS NULL GROUP BY 1 ORDER BY 2 DESC, 1""")


def mark_waiting(db: Database, chain: str) -> None:
    """Mark the chain's waiting, held and disputed transfers to be decided again, for when it gets or loses its node."""
    mark_where(db, f"{_WAITING} AND chain = ?", chain)
    mark_where(db, f"{_SCHEDULED} AND chain = ?", chain)
    mark_where(db, "hold IS NOT NULL AND chain = ?", chain)
    mark_where(db, "disputes IS NOT NULL AND chain = ?", chain)


def credited_on_trust(db: Database, since: float) -> list[tuple[str | None, str | None, int]]:
    """For each network and asset, how many credits since then rest on the provider's word alone."""
    sql = f"""SELECT network, asset, count(*) FROM transfers WHERE {MOMENT} >= ? AND basis = 'provider' AND counted
        AND chain_status IS NULL AND coalesce(chain, '') NOT IN (SELECT name FROM nodes) GROUP BY 1, 2 ORDER BY 1, 2"""
    return db.query(sql, since)


class Announced(NamedTuple):
    tx_hash: str
    address: str | None
    amount_raw: str | None
    state: str
    chain_ref: str | None
    network: str | None
    asset: str | None


def announced(db: Database, chain: str, hashes: Iterable[str]) -> list[Announced]:
    """The incoming transfers in these transactions, and perhaps a few more."""
    sql = f"""SELECT {", ".join(Announced._fields)} FROM transfers
        WHERE tx_key IN ? AND chain || '' = ? AND direction = 'in'"""
    return [Announced(*row) for row in db.query(sql, [*map(index_key, hashes)], chain)]
