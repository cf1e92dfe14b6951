"""The holds, releases and rejections that people, and `reconcile`, have made."""

from collections.abc import Collection

from msgspec import json
from msgspec.structs import astuple

from wsctl.addresses import bare_hash
from wsctl.inbox.repository import index_key
from wsctl.money.model import Ruling, Transfer
from wsctl.store.database import Database


def under(db: Database, credit_keys: Collection[str]) -> list[Ruling]:
    sql = f"SELECT {', '.join(Ruling.__struct_fields__)} FROM rulings WHERE credit_key IN ? ORDER BY seq"
    return [
        Ruling(*fields, (*json.decode(lifts),), overrules and (*json.decode(overrules),), seq)  # type: ignore[call-arg]
        for *fields, lifts, overrules, seq in db.query(sql, [*credit_keys])
    ]


def add(db: Database, ruling: Ruling) -> None:
    *plain_values, lifts, overrules, _seq = astuple(ruling)
    encoded = json.encode(lifts).decode(), None if overrules is None else json.encode(overrules).decode()
    db.insert("rulings", Ruling.__struct_fields__[:-1], [(*plain_values, *encoded)])


def tie_to_transaction(db: Database, transfer: Transfer) -> None:
    """Record the transaction that the transfer had when it was held or rejected. Another payment in that transaction
    then still finds the ruling, even if a later event gives this transfer a different transaction."""
    if transfer.tx_hash:
        sql = "INSERT INTO ruled_transactions VALUES (?, ?) ON CONFLICT DO NOTHING"
        db.query(sql, index_key(bare_hash(transfer.tx_hash)), transfer.seq)
