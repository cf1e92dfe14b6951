"""Applying today's assets, addresses and settings to past credits."""

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

from msgspec import Struct

from wsctl.batches import batched
from wsctl.errors import UsageError
from wsctl.grouping import grouped
from wsctl.inbox.backlog import up_to_date
from wsctl.inbox.batch import Batch
from wsctl.inbox.history import find_transfers
from wsctl.inbox.redecide import read_events_again
from wsctl.inbox.repository import transfers
from wsctl.money.rules import Decision, lead
from wsctl.profile import audit
from wsctl.profile.profile import Profile
from wsctl.providers.amounts import EXACT, trim
from wsctl.store.database import yield_write_lock

_CHUNK = 500


class Difference(Struct):
    """A credit as the ledger has it, and as it would be. The new fields are null if it would only be taken back."""

    transfer_id: str
    credit_key: str
    old_amount: str | None
    new_amount: str | None
    old_symbol: str | None
    new_symbol: str | None
    old_chain: str | None
    new_chain: str | None
    old_reference: str | None
    new_reference: str | None
    why_not: str | None


def chosen(profile: Profile, names: Sequence[str], since: float | None) -> list[int]:
    """The `seq` of each credited transfer that is named, or that occurred since then."""
    seqs = {*transfers.credited_seqs(profile.db, since)} if since is not None else set()
    for name in names:
        if not (found := [t.seq or 0 for t in find_transfers(profile, name) if t.creditable]):
            message = f"{name} has no credit to restate. Today's settings apply to it already."
            raise UsageError(message, code="not_credited")
        seqs.update(found)
    return sorted(seqs)


def preview(profile: Profile, seqs: Sequence[int], advance: Callable[[int], None]) -> list[Difference]:
    found: dict[str, Difference] = {}
    for chunk in batched(seqs, _CHUNK):
        with profile.db.snapshot():
            found |= {row.credit_key: row for row in _differences(_restated(Batch(profile), chunk))}
        advance(len(chunk))
    return [*found.values()]


def restate(profile: Profile, agreed: Sequence[Difference], reason: str | None) -> None:
    """Uses short transactions, so that a running `listen` keeps deciding."""
    db = profile.db
    for chunk in batched(agreed, _CHUNK):
        with up_to_date(profile):
            batch, keys = Batch(profile), [row.credit_key for row in chunk]
            batch.actor, batch.reason = audit.actor(), reason
            decision = _restated(batch, [*transfers.seqs_of_keys(db, keys).values()])
            if not all(row in chunk for row in _differences(decision)):
                hint = "Run the command again. What it has restated so far is in `wsctl ledger list`."
                raise UsageError("A transfer has changed meanwhile.", hint, code="changed")
            batch.save(decision)
            audit.record_many(db, "transfers.restate", [(row.transfer_id, describe(row)) for row in chunk], reason)
        yield_write_lock()


def describe(row: Difference) -> str:
    if row.why_not:
        return f"{row.old_amount} {row.old_symbol} is taken back: {row.why_not}"
    pairs = {name: (getattr(row, f"old_{name}"), getattr(row, f"new_{name}")) for name in _SHOWN}
    changes = [f"{name} {old or 'none'} → {new or 'none'}" for name, (old, new) in pairs.items() if old != new]
    return ", ".join(changes) or "its contract, address or transaction changes"


_SHOWN = ("amount", "symbol", "chain", "reference")


def totals(rows: Sequence[Difference]) -> dict[str, tuple[str, str]]:
    """For each symbol, the sum of these credits before and after."""
    sums: dict[str, list[Decimal]] = {}
    for row in rows:
        for side, (symbol, amount) in enumerate([(row.old_symbol, row.old_amount), (row.new_symbol, row.new_amount)]):
            if symbol and amount:
                pair = sums.setdefault(symbol, [Decimal(0), Decimal(0)])
                pair[side] = EXACT.add(pair[side], Decimal(amount))
    return {symbol: (trim(f"{old:f}"), trim(f"{new:f}")) for symbol, (old, new) in sums.items()}


def _restated(batch: Batch, seqs: Sequence[int]) -> Decision:
    batch.load(seqs=seqs)
    wanted = {*seqs}
    batch.restating = frozenset(t.credit_key for t in batch.transfers.values() if t.seq in wanted and t.creditable)
    read_events_again(batch, [t for t in batch.transfers.values() if t.credit_key in batch.restating])
    return batch.decide()


def _differences(decision: Decision) -> Iterator[Difference]:
    decided = grouped(decision.transfers, lambda transfer: transfer.credit_key)
    for key, (old, *_) in grouped(decision.entries, lambda entry: entry.credit_key).items():
        if old.kind == "reversal":
            now = lead(decided[key])
            new = (now.amount, now.symbol or now.asset, now.chain, now.reference) if now.creditable else (None,) * 4
            before = old.amount, old.symbol or old.asset, old.chain, old.reference
            sides = (value for pair in zip(before, new, strict=True) for value in pair)
            yield Difference(old.transfer_id, key, *sides, why_not=now.why_not)  # type: ignore[misc]
