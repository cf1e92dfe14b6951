"""The assets that the operator has described."""

from wsctl.providers.provider import Asset
from wsctl.store.database import Database


def stored(db: Database) -> list[Asset]:
    entries = map(Asset._make, db.query(f"SELECT {', '.join(Asset._fields)} FROM assets ORDER BY network, asset"))
    return [
        entry._replace(testnet=_flag(entry.testnet), trust_provider=_flag(entry.trust_provider)) for entry in entries
    ]


def _flag(value: object) -> bool | None:
    """SQLite has no booleans."""
    return None if value is None else bool(value)


def update(db: Database, change: Asset) -> None:
    """Only the fields that `change` sets are changed."""
    entry = next((old for old in stored(db) if old.is_named(change.network, change.asset)), change).updated(change)
    delete(db, entry)
    db.insert("assets", Asset._fields, [entry])


def delete(db: Database, entry: Asset) -> None:
    db.query("DELETE FROM assets WHERE network = ? AND asset = ?", entry.network, entry.asset)
