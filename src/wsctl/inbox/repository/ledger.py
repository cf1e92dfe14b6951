"""The table `ledger`. Entries are only ever added."""

from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import astuple

from wsctl.addresses import is_fragment, plain
from wsctl.inbox.repository import having_fragment, index_key
from wsctl.money.model import Entry
from wsctl.store.database import Database, where
from wsctl.store.listing import listing

_COLUMNS = Entry.__struct_fields__


def append(db: Database, entries: Iterable[Entry]) -> None:
    rows = [(*astuple(entry)[:-1], index_key(entry.credit_key)) for entry in entries]  # the store assigns `seq`
    db.insert("ledger", (*_COLUMNS[:-1], "key_index"), rows)


def under(db: Database, credit_keys: Collection[str]) -> list[Entry]:
    """Oldest first."""
    sql = f"SELECT {', '.join(_COLUMNS)} FROM ledger WHERE key_index IN ? ORDER BY seq + 0"
    found = (Entry(*row) for row in db.query(sql, [*map(index_key, credit_keys)])) if credit_keys else ()
    return [entry for entry in found if entry.credit_key in credit_keys]


def has_any(db: Database) -> bool:
    return bool(db.query("SELECT 1 FROM ledger LIMIT 1"))


def find(
    db: Database, since: float | None, until: float | None, reference: str | None, address: str | None
) -> Iterator[Entry]:
    """Oldest first."""
    is_hex = address is not None and plain(address).startswith("0x")
    exact = "lower(address) = ?" if is_hex else "address = ?", address and plain(address)
    clause, params = where(
        ("at >= ?", since),
        ("at < ?", until),
        ("reference = ?", reference),
        having_fragment("address", address) if address and is_fragment(address) else exact,
    )
    return (Entry(*row) for row in listing(db, "ledger", ", ".join(_COLUMNS), clause, params, "ORDER BY at, seq"))
