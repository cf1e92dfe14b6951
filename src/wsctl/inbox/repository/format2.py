"""What release 0.2.0 stored about credits, for the upgrade."""

from collections.abc import Iterator

from wsctl.inbox.repository import transfers, undecided
from wsctl.money.model import Transfer
from wsctl.store.database import Database


def assets_in_use(db: Database) -> dict[tuple[str | None, str], bool]:
    """Each network and asset of an incoming transfer, and whether one has ever been creditable with no node to ask."""
    # With GROUP BY, SQLite would sort every row, in as much memory again as its cache has.
    sql = """SELECT DISTINCT network, asset, claimed AND chain_status IS NULL AND verdict IS NULL
        FROM transfers WHERE direction = 'in' AND asset IS NOT NULL"""
    rows = sorted(db.query(sql), key=lambda row: (row[0] or "", row[1], bool(row[2])))
    return {(network, asset): bool(credited) for network, asset, credited in rows}


def set_bases(db: Database) -> None:
    """Record what each credit rested on. One with a log rested on the chain. One that was creditable while the chain
    had not answered, or had contradicted it, must have been released by a person. The rest took the provider's word."""
    db.query("""UPDATE transfers SET basis = CASE WHEN chain_ref IS NOT NULL THEN 'chain'
        WHEN chain_status IS NOT NULL THEN 'person' ELSE 'provider' END WHERE payable AND basis IS NULL""")


def credited(db: Database, size: int) -> Iterator[list[Transfer]]:
    """One transfer for each credit, with its verdicts and without its claims."""
    last = 0
    while chunk := transfers.credits_after(db, last, size):
        yield chunk
        last = chunk[-1].seq or 0


def forget_disproved_addresses(db: Database) -> None:
    """wsctl 0.2.0 recorded an address as ours even for a deposit that was then contradicted or rejected. Forget those
    addresses, unless they also have a credit or a subscription."""
    at = "SELECT lower(address) FROM transfers WHERE address IS NOT NULL AND"
    disproved = {*db.column(f"{at} (rejected OR chain_status = 'contradicted')")}
    if disproved:
        disproved -= {*db.column(f"{at} payable AND lower(address) IN ?", [*disproved])}
        sql = """DELETE FROM watched_addresses
            WHERE lower(address) IN ? AND address NOT IN (SELECT address FROM subscriptions)"""
        db.query(sql, [*disproved])


def mark_impossible_to_check(db: Database) -> None:
    """Mark the waiting deposits that no node can be asked about to be decided again, so that each gets a `chain_detail`
    with the command that would let it be checked."""
    undecided.mark_where(db, "why_not = 'awaiting_chain' AND check_at IS NULL")
