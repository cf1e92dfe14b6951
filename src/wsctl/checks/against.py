"""Comparing the provider's deposits with the operator's own records."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from wsctl.addresses import bare_hash
from wsctl.checks.report import findings
from wsctl.errors import InputError
from wsctl.inbox.model import Transfer
from wsctl.inbox.repository import transfers
from wsctl.inbox.rules import lead
from wsctl.providers.amounts import readable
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
        "Deposits that your records lack",
        "Every deposit is in your records.",
        "Check each on the chain, then credit it.",
    ),
    "extra": (
        "Records that are no creditable deposit",
        "Every record is known to the provider.",
        "Find out why each was credited.",
    ),
    "reverted": ("Records whose deposit was reverted", "No record was reverted.", "Take those credits back."),
    "doubled": (
        "Deposits that are recorded more than once",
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
        value = next((cells[name] for name in _HEADINGS if cells.get(name)), None)
        if value and not re.fullmatch(r"(?i)(grand |sub-?)?(totals?|sum):?", value):
            records.append(value)
    return records


def compare(
    db: Database, records: list[str], since: float, until: float | None, testnets: bool, complete: bool
) -> Iterator[Check]:
    """Unless the inbox is `complete`, that it lacks something proves nothing."""
    # Test money counts only if asked for, or if there is no other.
    testnets = testnets or not transfers.has_real_money(db)
    wanted = set(map(bare_hash, records))
    named: dict[str, list[Transfer]] = defaultdict(list)
    expected: dict[str, str] = {}
    for group in transfers.by_payment(db):
        transfer = lead(group)
        for name in _names(group) & wanted:
            named[name].append(transfer)
        if _is_deposit(transfer, testnets) and within(transfer.moment, since, until):
            expected[transfer.credit_key] = _describe(transfer)

    found: dict[str, list[str]] = defaultdict(list)
    claims: dict[str, list[str]] = defaultdict(list)
    # One transaction may hold several deposits. Its rows take those that no exact id has named.
    for record in sorted(records, key=lambda record: len(named[bare_hash(record)])):
        candidates = named[name := bare_hash(record)]
        if deposits := [transfer for transfer in candidates if _is_deposit(transfer, testnets)]:
            deposit = min(deposits, key=lambda transfer: len(claims[transfer.credit_key]))
            claim = name if _is_event(name, deposit) else "a credit"  # each stage has an event id of its own
            if claim in claims[deposit.credit_key]:
                found["doubled"].append(record)
            claims[deposit.credit_key].append(claim)
        elif problem := _problem(name, candidates):
            found[problem[0]].append(f"{record} ({problem[1]})")
    found["missing"] = [description for key, description in expected.items() if not claims.get(key)]
    found["extra"] += found["unknown"] if complete else []

    for name, (words, clean, fix) in _ROWS.items():
        check = findings(name, found[name], "fail", words, clean, fix)
        if check.status == "pass" and not complete and name != "doubled":
            detail = f"Not checked in full: the inbox may lack deposits. It lacks {len(found['unknown'])} of yours."
            check = Check(name, "skip", detail, None, found["unknown"])
        yield check
    if found["outgoing"]:
        yield findings("not incoming", found["outgoing"], "warn", "Records of money that did not come in", "")


def _problem(name: str, found: list[Transfer]) -> tuple[str, str] | None:
    """What is wrong with a record that names no deposit: the finding, and a word on it."""
    if not found:
        return "unknown", "unknown"
    transfer = max(found, key=lambda transfer: (transfer.direction == "in", transfer.state == "reverted"))
    if transfer.state == "reverted":
        return "reverted", transfer.provider_status
    if transfer.direction != "in":
        return "outgoing", str(transfer.direction)
    if transfer.state == "pending" and _is_event(name, transfer):
        return None  # noting an early stage is no credit
    return "extra", transfer.provider_status if transfer.why_not == "not_final" else str(transfer.why_not)


def _names(group: list[Transfer]) -> set[str]:
    """Everything that the operator may have noted for this money."""
    names = {name for t in group for name in (t.id, t.credit_key, t.tx_hash, *t.event_ids) if name}
    if group[0].direction == "in":
        names.add(group[0].id.rpartition(":")[2])  # the provider's own number, without the kind
    return set(map(bare_hash, names))


def _is_event(name: str, transfer: Transfer) -> bool:
    return name in map(bare_hash, transfer.event_ids)


def _is_deposit(transfer: Transfer, testnets: bool) -> bool:
    if transfer.testnet:
        return (
            testnets
            and transfer.direction == "in"
            and transfer.state == "final"
            and not (transfer.hold or transfer.rejected)
        )
    return transfer.creditable


def _describe(transfer: Transfer) -> str:
    amount = readable(transfer.amount, transfer.amount_raw) or "an unknown amount"
    return f"{transfer.id} ({amount} of {transfer.asset}, {transfer.tx_hash})"
