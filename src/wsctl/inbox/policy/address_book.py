"""The operator's own addresses: who each belongs to, and which are the treasury."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, cast

from msgspec import Struct
from msgspec.structs import replace

from wsctl import clock
from wsctl.addresses import plain
from wsctl.batches import batched
from wsctl.errors import UsageError
from wsctl.inbox.policy.assets import address_on, checked_chain
from wsctl.inbox.repository import addresses, undecided
from wsctl.money.model import BookEntry
from wsctl.profile import audit
from wsctl.profile.profile import Profile
from wsctl.providers.records import checked_reference
from wsctl.times import rfc3339


class AddressRecord(Struct):
    address: str
    chain: str | None
    reference: str | None
    role: str
    source: str
    """`book`, or `watched` for an address that is known from a subscription or a deposit."""
    since: str


class BookRow(NamedTuple):
    """A field that is None keeps its stored value."""

    address: str
    chain: str
    reference: str | None
    role: Literal["deposit", "treasury"] | None


class BookChanges(NamedTuple):
    added: list[BookEntry]
    changed: list[BookEntry]
    unchanged: list[BookEntry]


def listed(profile: Profile, watched_too: bool) -> Iterator[AddressRecord]:
    yield from map(record_of, addresses.whole_book(profile.db))
    for address, network, since in addresses.watched_only(profile.db) if watched_too else ():
        yield AddressRecord(address, network or None, None, "deposit", "watched", rfc3339(since))


def record_of(entry: BookEntry) -> AddressRecord:
    return AddressRecord(entry.address, entry.chain, entry.reference, entry.role, "book", rfc3339(entry.since))


def wanted(address: str, chain: str, reference: str | None, role: str | None) -> BookRow:
    """Raises ValueError with the reason."""
    chain, role = checked_chain(chain), role.lower() if role else None
    if role not in (None, "deposit", "treasury"):
        raise ValueError(f"the role {role!r:.40} is neither deposit nor treasury")
    reference = checked_reference(reference)
    return BookRow(address_on(chain, address), chain, reference, cast(Literal["deposit", "treasury"] | None, role))


def plan(profile: Profile, rows: Sequence[BookRow]) -> BookChanges:
    result, now = BookChanges([], [], []), clock.now()
    for chunk in batched(rows, 5000):
        stored = {(e.address, e.chain): e for e in addresses.book_entries(profile.db, [row.address for row in chunk])}
        former = addresses.former_owners(profile.db, [row.address for row in chunk])
        for row in chunk:
            old = stored.get((row.address, row.chain))
            former_owner, reassigned_at = former.get(row[:2], (None, None))
            base = old or BookEntry(row.address, row.chain, None, "deposit", now, reassigned_at)
            entry = replace(base, reference=row.reference or base.reference, role=row.role or base.role)
            if entry.reference and (base.reference or former_owner) not in (None, entry.reference):
                entry = replace(entry, reassigned_at=now)
            if old is None:
                result.added.append(entry)
            else:
                (result.unchanged if entry == old else result.changed).append(entry)
    return result


def put(profile: Profile, entries: Sequence[BookEntry], reason: str | None) -> None:
    """Marks the transfers to and from these addresses to be decided again."""
    with profile.db.transaction():
        before = addresses.book_entries(profile.db, [entry.address for entry in entries])
        addresses.put_in_book(profile.db, entries)
        _note_change(profile, "addresses.set", entries, reason, before)


def in_book(profile: Profile, address: str, chain: str | None) -> list[BookEntry]:
    found = addresses.book_entries(profile.db, [plain(address.strip())])
    if not (found := [entry for entry in found if not chain or chain.lower() == entry.chain]):
        hint = "See `wsctl addresses list`. An address known from a subscription or a deposit cannot be removed."
        raise UsageError(f"The address book has no {address}.", hint, code="not_found")
    return found


def remove(profile: Profile, entries: Sequence[BookEntry], reason: str | None) -> None:
    with profile.db.transaction():
        addresses.delete_from_book(profile.db, entries)
        _note_change(profile, "addresses.remove", entries, reason)


def _note_change(
    profile: Profile, action: str, entries: Sequence[BookEntry], reason: str | None, before: Sequence[BookEntry] = ()
) -> None:
    if entries:
        undecided.mark_addresses(profile.db, {entry.address for entry in entries})
        old = {(entry.address, entry.chain): _described(entry) for entry in before}
        changes = [(e.address, audit.change(_described(e), old.get((e.address, e.chain)))) for e in entries]
        audit.record_many(profile.db, action, changes, reason)


def _described(entry: BookEntry) -> str:
    return ", ".join(filter(None, (entry.chain, entry.role, entry.reference)))
