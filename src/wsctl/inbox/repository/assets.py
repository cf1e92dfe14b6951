"""The assets that the operator has described."""

from wsctl.providers.provider import Asset
from wsctl.store.database import Database


def stored(db: Database) -> list[Asset]:
    entries = map(Asset._make, db.query(f"SELECT {', '.join(Asset._fields)} FROM assets ORDER BY network, asset"))
    return [entry._replace(testnet=None if entry.testnet is None else bool(entry.testnet)) for entry in entries]


def put(db: Database, entry: Asset) -> None:
    delete(db, entry)
    db.insert("assets", Asset._fields, [entry])


def delete(db: Database, entry: Asset) -> None:
    db.query("DELETE FROM assets WHERE network = ? AND asset = ?", entry.network, entry.asset)
