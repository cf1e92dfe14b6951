"""Why a transfer is as it is: all that has happened to it, in order, in words."""

from collections.abc import Iterator
from typing import Literal, get_args

from msgspec import Struct

from wsctl import jsontext
from wsctl.inbox.history import timeline
from wsctl.inbox.repository import ledger, queue, rulings
from wsctl.money.model import Transfer
from wsctl.providers.amounts import readable
from wsctl.store.database import Database
from wsctl.times import rfc3339, zoned_time

Kind = Literal["event", "verdict", "ruling", "ledger", "app"]
"""In the order of cause and effect, for steps that share a moment."""
_Happening = tuple[float, Kind, str]


class Step(Struct):
    at: str
    kind: Kind
    what: str


def story_of(db: Database, transfer: Transfer) -> list[Step]:
    found = [step for source in (_events, _verdicts, _rulings, _entries, _messages) for step in source(db, transfer)]
    found.sort(key=lambda step: (step[0], get_args(Kind).index(step[1])))
    return [Step(rfc3339(at), kind, what) for at, kind, what in found]


def _events(db: Database, transfer: Transfer) -> Iterator[_Happening]:
    for row in timeline(db, transfer):
        what = f"seq {row.seq}: {row.stage}, {row.value or 'no amount'}, by {row.source}, as {row.event_id}"
        what += f", dated {row.occurred_at[:19]}Z" if row.occurred_at else ""
        what += f" ({row.state}: {row.note})" if row.note else ""
        yield zoned_time(row.received_at) or 0, "event", what
    if not any(transfer.event_ids):
        yield transfer.first_received_at, "event", "a scan found it on the chain"


def _verdicts(db: Database, transfer: Transfer) -> Iterator[_Happening]:
    for verdict in transfer.verdicts:
        at = verdict.reached_at or transfer.checked_at or transfer.first_received_at
        yield at, "verdict", f"{verdict.status}: {verdict.detail}"


def _rulings(db: Database, transfer: Transfer) -> Iterator[_Happening]:
    for ruling in rulings.under(db, [transfer.credit_key]):
        customer, reason = ruling.reference and f" for {ruling.reference}", ruling.reason and f": {ruling.reason}"
        yield ruling.at, "ruling", f"{ruling.action} by {ruling.actor}{customer or ''}{reason or ''}"


def _entries(db: Database, transfer: Transfer) -> Iterator[_Happening]:
    for entry in ledger.under(db, [transfer.credit_key]):
        worth = f"{readable(entry.amount, entry.amount_raw)} {entry.symbol or entry.asset}"
        what = f"{entry.kind} of {worth} for {entry.reference or entry.address}, on the basis {entry.basis}"
        yield entry.at, "ledger", what + (f": {entry.reason}" if entry.reason else "")


def _messages(db: Database, transfer: Transfer) -> Iterator[_Happening]:
    for message in queue.find(db, streams=[transfer.credit_key]):
        body = jsontext.decode_or_text(message.body)
        is_credit = isinstance(body, dict) and body["data"].get("creditable")
        what = f"{message.type}{', creditable,' if is_credit else ''} as {message.id}"
        yield message.created_at, "app", f"queued {what}" + f" ({message.state})" * (message.state != "delivered")
        if message.state == "delivered":
            yield message.delivered_at or message.created_at, "app", f"took {what}"
