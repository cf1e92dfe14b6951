"""Comparing the provider's deposits with the operator's own records."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from wsctl.checks.report import findings
from wsctl.errors import InputError
from wsctl.inbox import queries
from wsctl.inbox.states import Transfer, spokesman
from wsctl.inbox.totals import sightings
from wsctl.providers.records import Check
from wsctl.sheets import read_sheet
from wsctl.store.database import Database
from wsctl.times import within

# In order of preference. A bare `id` may well be the operator's own row number.
_HEADINGS = {
    "transfer_id": ("transferid", "activityid", "creditkey", "rechargeid"),
    "event_id": ("eventid",),
    "tx_hash": ("txhash", "hash", "transactionhash", "txnhash", "txid", "transactionid"),
    "id": ("id",),
}
# For each row: the problem, the words for none, and the fix.
_ROWS = {
    "missing": (
        "deposits are not in your records",
        "Every deposit is in your records.",
        "Check each on the chain, then credit it.",
    ),
    "extra": (
        "of your records are no creditable deposit",
        "Every record is known to the provider.",
        "Find out why each was credited.",
    ),
    "reverted": ("of your records were reverted", "No record was reverted.", "Take those credits back."),
    "doubled": (
        "deposits are in your records more than once",
        "No deposit is recorded twice.",
        "Check that each was credited once.",
    ),
}


def read_records(path: Path) -> list[str]:
    """One transfer id, event id or transaction hash for each row."""
    columns = {heading: name for name, headings in _HEADINGS.items() for heading in headings}
    records = []
    for line, cells, problem in read_sheet(path, columns, bare_list="id"):
        if problem:
            raise InputError(f"{path}: line {line}: {problem}.")
        if value := next((cells[name] for name in _HEADINGS if cells.get(name)), None):
            records.append(value)
    return records


def compare(
    db: Database, records: list[str], since: float, until: float | None, testnets: bool, complete: bool
) -> Iterator[Check]:
    """Test money is expected in the records only if asked for, or if there is no other.

    Unless the inbox is `complete`, that it lacks something proves nothing.
    """
    rows = Counter(map(queries.bare_hash, records))
    spelling = {queries.bare_hash(record): record for record in records}
    named: dict[str, list[Transfer]] = defaultdict(list)
    expected: dict[str, tuple[str, bool]] = {}
    real_money = False
    for group in sightings(db, None, None):
        transfer = spokesman(group)
        real_money |= not transfer.testnet
        names = _names(group) & rows.keys()
        for name in names:
            named[name].append(transfer)
        if _is_deposit(transfer) and within(transfer.occurred_at or transfer.first_received_at, since, until):
            expected[transfer.credit_key] = _describe(transfer), bool(transfer.testnet)

    extra, unknown, doubled, reverted = [], [], [], []
    recorded: set[str] = set()
    for name, count in rows.items():
        found = named.get(name, [])
        good = [transfer for transfer in found if _is_deposit(transfer)]
        # One transaction may hold several deposits, and each needs a row.
        recorded.update(t.credit_key for t in sorted(good, key=lambda t: t.credit_key in recorded)[:count])
        if good:
            if count > len(good):
                doubled.append(spelling[name])
        elif not found:
            unknown.append(f"{spelling[name]} (unknown)")
        elif any(transfer.state == "reverted" for transfer in found):
            reverted.append(spelling[name])
        elif found[0].direction == "in" and not _is_event(name, found[0]):
            extra.append(f"{spelling[name]} ({'held' if found[0].hold else found[0].provider_status})")
    missing = [
        description
        for key, (description, testnet) in expected.items()
        if key not in recorded and (not testnet or testnets or not real_money)
    ]
    found_in = {
        "missing": missing,
        "extra": extra + unknown * complete,
        "reverted": reverted,
        "doubled": doubled,
    }
    for name, (problem, clean, fix) in _ROWS.items():
        check = findings(name, found_in[name], "fail", problem, clean, fix)
        if check.status == "pass" and not complete and name != "doubled":
            check = Check(
                name,
                "skip",
                f"Not checked in full: the inbox may lack deposits, and lacks {len(unknown)} of your records.",
                None,
                unknown,
            )
        yield check


def _names(group: list[Transfer]) -> set[str]:
    """Everything that the operator may have noted for this money."""
    names = {name for t in group for name in (t.id, t.credit_key, t.tx_hash, *t.event_ids.split("\n")) if name}
    if group[0].direction == "in":
        names.add(group[0].id.rpartition(":")[2])  # the provider's own number, without the kind
    return set(map(queries.bare_hash, names))


def _is_event(name: str, transfer: Transfer) -> bool:
    """Noting the event of an early stage is no credit."""
    return transfer.state == "pending" and name in map(queries.bare_hash, transfer.event_ids.split("\n"))


def _is_deposit(transfer: Transfer) -> bool:
    rehearsed = transfer.testnet and transfer.direction == "in" and transfer.state == "final" and not transfer.hold
    return transfer.creditable or bool(rehearsed)


def _describe(transfer: Transfer) -> str:
    return f"{transfer.id} ({transfer.amount or transfer.amount_raw or '?'} {transfer.asset or ''}, {transfer.tx_hash})"
