"""Our addresses: the operator's book, those that are watched or have been credited, and the subscriptions.

Every address here is normalised by `plain`.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from typing import NamedTuple

from msgspec.structs import astuple

from wsctl.inbox.repository import index_key
from wsctl.money.model import BookEntry
from wsctl.providers.records import Watch
from wsctl.store.database import Database

NetworkAddress = tuple[str, str]
"""An address, and the provider's word for its network."""

_BOOK = f"SELECT {', '.join(BookEntry.__struct_fields__)} FROM address_book"


def book_entries(db: Database, addresses: Collection[str]) -> list[BookEntry]:
    return [BookEntry(*row) for row in db.query(f"{_BOOK} WHERE address IN ? ORDER BY chain", [*addresses])]


def customers_among(db: Database, references: Iterable[str]) -> set[str]:
    return set(db.column("SELECT DISTINCT reference FROM address_book WHERE reference IN ?", [*{*references}]))


def has_book(db: Database) -> bool:
    return bool(db.query("SELECT 1 FROM address_book LIMIT 1"))


def put_in_book(db: Database, entries: Iterable[BookEntry]) -> None:
    sql = """INSERT INTO address_book VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (address, chain) DO UPDATE
        SET reference = excluded.reference, role = excluded.role, reassigned_at = excluded.reassigned_at"""
    db.each(sql, [astuple(entry) for entry in entries])


def delete_from_book(db: Database, entries: Collection[BookEntry]) -> None:
    db.each("DELETE FROM address_book WHERE address = ? AND chain = ?", [(e.address, e.chain) for e in entries])
    sql = """INSERT INTO former_owners VALUES (?, ?, ?, ?) ON CONFLICT (address, chain)
        DO UPDATE SET reference = excluded.reference, reassigned_at = excluded.reassigned_at"""
    db.each(sql, [(e.address, e.chain, e.reference, e.reassigned_at) for e in entries if e.reference])


def former_owners(db: Database, addresses: Collection[str]) -> dict[tuple[str, str], tuple[str, float | None]]:
    """The `reference` and `reassigned_at` that each address had on a chain, when it was removed from the book."""
    rows = db.query("SELECT * FROM former_owners WHERE address IN ?", [*addresses])
    return {(address, chain): (reference, at) for address, chain, reference, at in rows}


def whole_book(db: Database) -> Iterator[BookEntry]:
    return (BookEntry(*row) for row in db.query(f"{_BOOK} ORDER BY chain, address"))


def watched_only(db: Database) -> list[tuple[str, str, float]]:
    """The watched addresses that are not in the book."""
    return db.query("""SELECT address, network, since FROM watched_addresses AS watched WHERE NOT EXISTS (
        SELECT 1 FROM address_book WHERE address = watched.address AND chain = watched.network) ORDER BY seq""")


def watched_since(db: Database, addresses: Iterable[str]) -> dict[NetworkAddress, float]:
    sql = "SELECT address, network, since FROM watched_addresses WHERE address_key IN ?"
    return {(address, network): since for address, network, since in db.query(sql, [*map(index_key, addresses)])}


def add_watched(db: Database, places: Mapping[NetworkAddress, float]) -> None:
    rows = [(index_key(address), address, network, since) for (address, network), since in places.items()]
    db.insert("watched_addresses", ("address_key", "address", "network", "since"), rows)


def backdate_watched(db: Database, places: Mapping[NetworkAddress, float]) -> None:
    sql = "UPDATE watched_addresses SET since = ? WHERE address_key = ? AND address = ? AND network = ?"
    db.each(sql, [(since, index_key(address), address, network) for (address, network), since in places.items()])


def forget_watched(db: Database, place: NetworkAddress) -> None:
    """Remove the address from the watched ones, unless a subscription watches it."""
    sql = """DELETE FROM watched_addresses WHERE address_key = ? AND address = ? AND network = ?
        AND NOT EXISTS (SELECT 1 FROM subscriptions WHERE address = watched_addresses.address)"""
    db.query(sql, index_key(place[0]), *place)


def newest_watched_seq(db: Database) -> int:
    return int(db.value("SELECT max(seq) FROM watched_addresses") or 0)


def seq_when_watched(db: Database, addresses: Collection[str]) -> int | None:
    """The lowest `seq` by which all of these addresses were watched, or None if any is not watched."""
    sql = "SELECT address, min(seq) FROM watched_addresses WHERE address_key IN ? GROUP BY address"
    first: dict[str, int] = dict(db.query(sql, [*map(index_key, addresses)]))
    return max((first[address] for address in addresses), default=0) if first.keys() >= {*addresses} else None


def few_of_ours(db: Database, prefix: str, most: int) -> set[str] | None:
    """Our addresses that start with `prefix`, or None if there may be more than `most`."""
    sql, found = "SELECT address FROM {} WHERE substr(address, 1, ?) = ? LIMIT ?", set[str]()
    for table in ("watched_addresses", "address_book"):
        rows = db.column(sql.format(table), len(prefix), prefix, most + 1)
        found.update(rows)
        if max(len(rows), len(found)) > most:
            return None
    return found


def ours_among(db: Database, addresses: Set[str]) -> Set[str]:
    watched = watched_since(db, addresses) if newest_watched_seq(db) else ()
    booked = book_entries(db, addresses) if has_book(db) else ()
    return addresses & {*(address for address, _ in watched), *(entry.address for entry in booked)}


_WATCHES = """SELECT s.id, network, address, created_at, stop.id IS NOT NULL, stopped_at, reference, start_block,
    stop_block FROM subscriptions AS s LEFT JOIN stopped_subscriptions AS stop ON stop.id = s.id"""


def put_watches(db: Database, watches: Iterable[Watch]) -> None:
    """A known `stop_block` is kept, since only the provider's answer to the stop request is sure to have it."""
    sql = """INSERT INTO subscriptions VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
        SET start_block = excluded.start_block, stop_block = coalesce(excluded.stop_block, subscriptions.stop_block)
        WHERE subscriptions.start_block IS NULL OR excluded.stop_block IS NOT NULL"""
    rows = [(w.id, w.network, w.address, w.created_at, w.reference, w.start_block, w.stop_block) for w in watches]
    db.each(sql, rows)


def watches_at(db: Database, addresses: Collection[str]) -> list[Watch]:
    return [Watch(*row) for row in db.query(f"{_WATCHES} WHERE address IN ?", [*addresses])]


def watches_named(db: Database, subscription_ids: Collection[str]) -> list[Watch]:
    return [Watch(*row) for row in db.query(f"{_WATCHES} WHERE s.id IN ?", [*subscription_ids])]


def live_watches_by_network(db: Database) -> dict[str, int]:
    return dict(
        db.query("""SELECT network, count(*) FROM subscriptions
            WHERE start_block IS NOT NULL AND id NOT IN (SELECT id FROM stopped_subscriptions) GROUP BY 1""")
    )


def watches_with_a_stop(db: Database) -> list[Watch]:
    """Every subscription to an address that has a stopped subscription."""
    stopped = "SELECT address FROM subscriptions WHERE id IN (SELECT id FROM stopped_subscriptions)"
    return [Watch(*row) for row in db.query(f"{_WATCHES} WHERE address IN ({stopped})")]


class Stop(NamedTuple):
    stopped_at: float | None
    drained: bool
    """The provider's feed has been read since the stop, so any new event in it counts as coming after the stop."""


def stops(db: Database, subscription_ids: Collection[str]) -> dict[str, Stop]:
    sql = "SELECT id, stopped_at, drained FROM stopped_subscriptions WHERE id IN ?"
    return {name: Stop(*stop) for name, *stop in db.query(sql, [*subscription_ids])} if subscription_ids else {}


def add_stops(db: Database, stopped_at: Mapping[str, float | None]) -> None:
    db.insert("stopped_subscriptions", ("id", *Stop._fields), [(name, at, False) for name, at in stopped_at.items()])


def mark_drained(db: Database, subscription_ids: Collection[str]) -> None:
    db.query("UPDATE stopped_subscriptions SET drained = TRUE WHERE id IN ? AND NOT drained", [*subscription_ids])
