"""The table `undecided`: the transfers that wait to be decided again, since something that bears on them changed."""

from collections.abc import Collection

from wsctl.inbox.repository import index_key
from wsctl.inbox.repository.transfers import address_condition
from wsctl.store.database import Database


def mark_all(db: Database) -> None:
    """Mark every transfer, and have its events read again too."""
    db.query("DELETE FROM undecided")
    db.query("INSERT INTO undecided SELECT seq, TRUE FROM transfers")


def mark_asset(db: Database, asset: str) -> None:
    """Mark the asset's transfers to be decided again. This covers every network, since an event that names no network
    may use any network's entry. A credit is skipped if it has its amount and chain and awaits no check, since a change
    to the asset cannot affect it."""
    is_open = "NOT payable OR amount IS NULL OR chain IS NULL OR chain_status = 'waiting'"
    mark_where(db, f"lower(asset) = lower(?) AND ({is_open})", asset)


def mark_addresses(db: Database, addresses: Collection[str]) -> None:
    """Mark the transfers to or from these addresses, which must be normalised by `plain`."""
    mark_where(db, "sender_key IN ? AND NOT payable", [*map(index_key, addresses)])
    is_open = "(NOT payable OR reference IS NULL)"
    if len(addresses) == 1:
        condition, params = address_condition(db, *addresses)
        mark_where(db, f"{condition} AND {is_open}", *params)
    else:
        mark_where(db, f"lower(address) IN ? AND {is_open}", [address.lower() for address in addresses])


def mark_where(db: Database, condition: str, *params: object) -> None:
    sql = f"INSERT INTO undecided SELECT seq, FALSE FROM transfers WHERE {condition} ON CONFLICT DO NOTHING"
    db.query(sql, *params)


def count(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM undecided"))


def has_any(db: Database) -> bool:
    return bool(db.query("SELECT 1 FROM undecided LIMIT 1"))


def take(db: Database, limit: int) -> dict[int, bool]:
    """Remove up to `limit` transfers from the list. Maps each `seq` to whether its events must be read again."""
    sql = """DELETE FROM undecided WHERE transfer_seq IN (SELECT transfer_seq FROM undecided ORDER BY 1 LIMIT ?)
        RETURNING transfer_seq, read_again"""
    return dict(db.query(sql, limit))
