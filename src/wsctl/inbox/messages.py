"""What the operator's app is told when a transfer changes. This is pure code.

A message's id names the change and not the event, so a retry, a resync or a restore gives the same one. The recipe for
those ids is part of the stored format.
"""

from hashlib import sha256
from typing import NamedTuple

from wsctl import jsontext
from wsctl.addresses import plain
from wsctl.inbox.model import Inbox, StoredEvent, Transfer
from wsctl.inbox.records import event_record, transfer_record
from wsctl.providers.amounts import trim
from wsctl.providers.events import fingerprint
from wsctl.times import rfc3339


class Message(NamedTuple):
    id: str
    stream: str
    type: str
    body: bytes
    credits: bool = False
    """It says `creditable: true`, and must not be sent once that is out of date."""
    update: "Message | None" = None
    """What to send if the app may have had this id before, and would drop it as a repeat."""


def change_of(transfer: Transfer) -> str:
    if transfer.state == "reverted":
        return "reverted"
    return "rejected" if transfer.rejected else "held" if transfer.holds else transfer.state


def summary(transfer: Transfer) -> str:
    """It differs whenever the app must hear of the transfer again."""
    change = change_of(transfer)
    if change not in ("final", "held"):
        return change
    worth = (trim(transfer.amount or ""), transfer.amount_raw, transfer.asset, transfer.chain, transfer.symbol)
    verdict = (transfer.state, transfer.why_not, sorted({hold.code for hold in transfer.holds}))
    return f"{change} {fingerprint(worth, verdict, plain(transfer.address or ''), transfer.reference)}"


def must_wait(transfer: Transfer, told: str | None) -> bool:
    """The app hears `transfer.final` only once the chain agrees, unless it has a credit that it must take back."""
    return transfer.why_not == "awaiting_chain" and not (told or "").startswith("final")


def announce(inbox: Inbox, transfer: Transfer, at: float, restored_at: float | None) -> list[Message]:
    """The messages that bring the app up to date. What they tell it is noted on the transfer."""
    before, transfer.told = transfer.told, summary(transfer)
    if before == transfer.told:
        return []
    if before is None:
        return [present_state(inbox, transfer, at)]
    change = change_of(transfer)
    is_released = before.startswith("held") and change not in ("held", "reverted", "rejected")
    transfer.updates += 1
    transfer.releases += is_released
    found = [_about(inbox, transfer, "released", transfer.releases, at)] if is_released else []
    found.append(present_state(inbox, transfer, at))

    # A restore turns the counts of releases and updates back, so the app may know these ids from other changes.
    restore = restored_at if restored_at and transfer.moment <= restored_at else None
    update = _about(inbox, transfer, "updated", [transfer.updates, transfer.told, restore], at)
    if restore and (is_released or change == "held" or (before.startswith("final") and change == "final")):
        return [*found, update]
    return found if is_released else [found[0]._replace(update=update)]


def present_state(inbox: Inbox, transfer: Transfer, at: float) -> Message:
    change = change_of(transfer)
    return _about(inbox, transfer, change, transfer.releases if change == "held" else transfer.creditable, at)


def about_event(inbox: Inbox, event: StoredEvent, prefix: str) -> Message:
    source = prefix + inbox.provider.name
    body = encode("provider.event", event.dated_at, event_record(inbox.provider.name, event))
    return Message(
        message_id(source, event.event_id, event.scope), f"{source}:{event.event_id}", "provider.event", body
    )


def message_id(*identity: object) -> str:
    return f"msg_{sha256(jsontext.encode(identity)).hexdigest()[:32]}"


def encode(kind: str, at: float, data: object) -> bytes:
    return jsontext.encode({"type": kind, "timestamp": rfc3339(at), "data": data})


def _about(inbox: Inbox, transfer: Transfer, change: str, occasion: object, at: float) -> Message:
    key, kind = transfer.credit_key, f"transfer.{change}"
    body = encode(kind, at, transfer_record(inbox, transfer))
    return Message(message_id(key, change, occasion), key, kind, body, transfer.creditable)
