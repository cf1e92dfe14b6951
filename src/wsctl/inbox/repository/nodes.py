"""The chains that have a node, what was last seen of each node, and how far each chain has been scanned."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import astuple

from wsctl.errors import NodeError
from wsctl.money.chain import Chain, Head, Kind, ScannedTransfer
from wsctl.store.database import Database

_SIGHTING = ScannedTransfer.__struct_fields__
_SLOWEST_FINALITY = 2 * 3600


class NodeState(NamedTuple):
    """The fields are the columns of the table `nodes`. The URL is sealed elsewhere."""

    name: str
    kind: Kind
    chain_id: int
    confirmations: int | None
    added_at: float
    final_block: int
    final_block_at: float
    advanced_at: float
    """When the final block was last seen to advance."""
    scanned_block: int
    """The scan's cursor."""
    reread_block: int
    """The scan reads each block twice. This is the last block that has had its second reading."""
    caught_up_at: float
    """The scan has read every block that was final at this time."""
    node_count: int = 1
    problem_code: str | None = None
    problem: str | None = None
    """Why the node last failed, unless it has answered since."""
    scan_problem: str | None = None

    @property
    def chain(self) -> Chain:
        return Chain(self.name, self.kind, self.chain_id, self.confirmations)

    @property
    def finality(self) -> float:
        """Seconds by which the chain's final block trails, as last seen."""
        return min(max(0, self.advanced_at - self.final_block_at), _SLOWEST_FINALITY)


def names(db: Database) -> frozenset[str]:
    return frozenset(db.column("SELECT name FROM nodes"))


def added_at(db: Database) -> dict[str, float]:
    return dict(db.query("SELECT name, added_at FROM nodes"))


def states(db: Database) -> dict[str, NodeState]:
    rows = db.query(f"SELECT {', '.join(NodeState._fields)} FROM nodes ORDER BY name")
    return {row[0]: NodeState(*row) for row in rows}


def put(db: Database, state: NodeState) -> None:
    delete(db, state.name)
    db.insert("nodes", NodeState._fields, [state])


def delete(db: Database, chain: str) -> None:
    db.query("DELETE FROM nodes WHERE name = ?", chain)


def set_head(db: Database, chain: str, head: Head, now: float) -> None:
    sql = """UPDATE nodes SET advanced_at = CASE WHEN final_block < ? THEN ? ELSE advanced_at END,
        final_block = ?, final_block_at = ?, problem_code = NULL, problem = NULL WHERE name = ?"""
    db.query(sql, head.number, now, *head, chain)


def set_problem(db: Database, chain: str, error: NodeError) -> None:
    db.query("UPDATE nodes SET problem_code = ?, problem = ? WHERE name = ?", error.code, error.problem, chain)


def set_scan_problem(db: Database, chain: str, problem: str | None) -> None:
    db.query("UPDATE nodes SET scan_problem = ? WHERE name = ?", problem, chain)


def advance_cursors(db: Database, chain: str, first: int, last: int, last_reread: int) -> None:
    """A cursor moves only if `first` follows on from it, so that two scans at once cannot skip a block."""
    for cursor, block in (("scanned_block", last), ("reread_block", last_reread)):
        sql = f"UPDATE nodes SET {cursor} = ?, scan_problem = NULL WHERE name = ? AND {cursor} BETWEEN ? AND ?"
        db.query(sql, block, chain, first - 1, block)


def note_caught_up(db: Database, chain: str, now: float) -> None:
    db.query("UPDATE nodes SET caught_up_at = ?, scan_problem = NULL WHERE name = ?", now, chain)


# Which blocks have been scanned, and for which addresses


def add_scanned(db: Database, chain: str, first: int, last: int, watched_seq: int) -> None:
    """`watched_seq` numbers the newest watched address that the scan knew."""
    extend = """UPDATE scanned_blocks SET last_block = ? WHERE chain = ? AND last_block = ? AND watched_seq = ?
        RETURNING 1"""
    if not db.query(extend, last, chain, first - 1, watched_seq):
        db.query("INSERT INTO scanned_blocks VALUES (?, ?, ?, ?)", chain, first, last, watched_seq)


def last_scanned(db: Database, chain: str) -> int | None:
    block: int | None = db.value("SELECT max(last_block) FROM scanned_blocks WHERE chain = ?", chain)
    return block


def scanned_within(db: Database, chain: str, first: int, last: int, watched_seq: int) -> list[tuple[int, int]]:
    """The scanned ranges that overlap these blocks. Only scans count that already knew the watched address whose `seq`
    is `watched_seq`, since earlier ones did not look for it."""
    sql = """SELECT first_block, last_block FROM scanned_blocks
        WHERE chain = ? AND last_block >= ? AND first_block <= ? AND watched_seq >= ? ORDER BY first_block"""
    return db.query(sql, chain, first, last, watched_seq)


def add_skipped(db: Database, chain: str, first: int, last: int, now: float) -> None:
    db.query("INSERT INTO skipped_blocks VALUES (?, ?, ?, ?)", chain, first, last, now)


def skipped(db: Database, since: float) -> list[tuple[str, int, int]]:
    return db.query("SELECT chain, first_block, last_block FROM skipped_blocks WHERE at >= ? ORDER BY at", since)


# Payments that a scan has seen, and whose final webhook is still expected


def postpone(db: Database, chain: str, sightings: Iterable[ScannedTransfer], due_at: float) -> None:
    db.insert("postponed_logs", ("chain", "due_at", *_SIGHTING), [(chain, due_at, *astuple(s)) for s in sightings])


def postponed(db: Database, chain: str, due_by: float) -> list[ScannedTransfer]:
    sql = f"SELECT {', '.join(_SIGHTING)} FROM postponed_logs WHERE chain = ? AND due_at <= ? ORDER BY block_number"
    return [ScannedTransfer(*row) for row in db.query(sql, chain, due_by)]


def drop_postponed(db: Database, chain: str, hashes: Collection[str]) -> None:
    db.query("DELETE FROM postponed_logs WHERE chain = ? AND tx_hash IN ?", chain, [*hashes])


def take_watch(db: Database, holder: str, now: float, seconds: float) -> bool:
    """Take or renew the lease on watching the chains. Another machine can take it once it has expired."""
    with db.transaction():
        other, _, until = (db.meta("chain_watch") or " 0").partition(" ")
        is_live = now < float(until) < now + 10 * seconds  # a lease that ends much later came from a wrong clock
        if is_ours := other == holder or not is_live:
            db.set_meta("chain_watch", f"{holder} {now + seconds}")
    return is_ours
