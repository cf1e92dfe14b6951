"""The deposits that wait for a chain's verdict, and when each is to be asked about."""

from collections.abc import Iterable
from typing import NamedTuple

from wsctl.inbox.repository import index_key
from wsctl.inbox.repository.transfers import MOMENT, mark_where
from wsctl.store.database import Database

_WAITING = "chain_status = 'waiting'"  # partial index


class ChainBacklog(NamedTuple):
    deposits: int
    oldest_at: float | None


def due_seqs(db: Database, chain: str, now: float, limit: int) -> list[int]:
    sql = f"SELECT seq FROM transfers WHERE {_WAITING} AND chain = ? AND check_at <= ? ORDER BY check_at LIMIT ?"
    return db.column(sql, chain, now, limit)


def waiting_seqs(db: Database, chain: str) -> list[int]:
    """The final deposits that wait, including those that cannot be checked."""
    return db.column(f"SELECT seq FROM transfers WHERE {_WAITING} AND chain = ? AND state = 'final'", chain)


def deposit_seqs(db: Database, chain: str, since: float, checked_before: float) -> list[int]:
    """The final deposits, except those verified since `checked_before`."""
    sql = f"""SELECT seq FROM transfers WHERE {MOMENT} >= ? AND chain = ? AND state = 'final' AND direction = 'in'
        AND coalesce(why_not, '') NOT IN ('not_a_deposit', 'dust', 'internal', 'rejected')
        AND (coalesce(checked_at, 0) < ? OR chain_status <> 'verified')"""
    return db.column(sql, since, chain, checked_before)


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
    db.query(f"UPDATE transfers SET check_at = 0 WHERE {_WAITING} AND chain = ? AND check_at > 0", chain)


def backlog(db: Database, chain: str) -> ChainBacklog:
    sql = f"""SELECT count(*), min(first_received_at) FROM transfers
        WHERE {_WAITING} AND chain = ? AND why_not = 'awaiting_chain' AND counted"""
    return ChainBacklog(*db.query(sql, chain)[0])


def overdue(db: Database, chain: str, received_before: float, limit: int) -> list[tuple[str, str]]:
    """The id and reason of the oldest deposits that have waited too long, or that no node can check."""
    sql = f"""SELECT id, chain_detail FROM transfers WHERE {_WAITING} AND chain = ? AND why_not = 'awaiting_chain'
        AND counted AND (first_received_at < ? OR check_at IS NULL) ORDER BY first_received_at LIMIT ?"""
    return db.query(sql, chain, received_before, limit)


def mark_waiting(db: Database, chain: str) -> None:
    mark_where(db, f"{_WAITING} AND chain = ?", chain)


def credited_without_node(db: Database, since: float) -> list[tuple[str | None, str | None, int]]:
    """For each network and asset, how many creditable deposits since then are on no chain that has a node."""
    sql = f"""SELECT network, asset, count(*) FROM transfers WHERE {MOMENT} >= ? AND payable AND counted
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
