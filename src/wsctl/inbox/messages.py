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
    """The body says `creditable: true`, so it must not be sent once that is out of date."""
    update: "Message | None" = None
    """The `transfer.updated` to send if the app may have had this id, and would drop it as a repeat."""


def change_of(transfer: Transfer) -> str:
    if transfer.state == "reverted":
        return "reverted"
    return "rejected" if transfer.rejected else "held" if transfer.holds else transfer.state


def summary(transfer: Transfer) -> str:
    """A short text that changes whenever the app must hear of the transfer again."""
    change = change_of(transfer)
    if change not in ("final", "held"):
        return change
    worth = (trim(transfer.amount or ""), transfer.amount_raw, transfer.asset, transfer.chain, transfer.symbol)
    decision = (transfer.state, transfer.why_not, sorted({hold.code for hold in transfer.holds}))
    return f"{change} {fingerprint(worth, decision, plain(transfer.address or ''), transfer.reference)}"


def must_wait(transfer: Transfer, told: str | None) -> bool:
    """The app hears `transfer.final` only once the chain agrees, unless it has a credit that it must take back."""
    return transfer.why_not == "awaiting_chain" and not (told or "").startswith("final")


def announce(inbox: Inbox, transfer: Transfer, at: float, restored_at: float | None) -> list[Message]:
    """Returns the messages that bring the app up to date, and records them in `transfer.told`."""
    before, transfer.told = transfer.told, summary(transfer)
    if before == transfer.told:
        return []
    if before is None:
        return [present_state(inbox, transfer, at)]
    change = change_of(transfer)
    is_released = before.startswith("held") and change not in ("held", "reverted", "rejected")
    transfer.updates += 1
    queue = []
    if is_released:
        transfer.releases += 1
        queue.append(_transfer_message(inbox, transfer, "released", transfer.releases, at))
    queue.append(present_state(inbox, transfer, at))

    # A restore turns the counts of releases and updates back, so the app may know these ids from other changes.
    restore = restored_at if restored_at and transfer.moment <= restored_at else None
    update = _transfer_message(inbox, transfer, "updated", [transfer.updates, transfer.told, restore], at)
    if restore and (is_released or change == "held" or (before.startswith("final") and change == "final")):
        return [*queue, update]
    return queue if is_released else [queue[0]._replace(update=update)]


def present_state(inbox: Inbox, transfer: Transfer, at: float) -> Message:
    change = change_of(transfer)
    occasion = transfer.releases if change == "held" else transfer.creditable
    return _transfer_message(inbox, transfer, change, occasion, at)


def about_event(inbox: Inbox, event: StoredEvent, prefix: str) -> Message:
    source = prefix + inbox.provider.name
    body = encode("provider.event", event.dated_at, event_record(inbox.provider.name, event))
    stream = f"{source}:{event.event_id}"
    return Message(message_id(source, event.event_id, event.scope), stream, "provider.event", body)


def message_id(*identity: object) -> str:
    return f"msg_{sha256(jsontext.encode(identity)).hexdigest()[:32]}"


def encode(kind: str, at: float, data: object) -> bytes:
    return jsontext.encode({"type": kind, "timestamp": rfc3339(at), "data": data})


def _transfer_message(inbox: Inbox, transfer: Transfer, change: str, occasion: object, at: float) -> Message:
    key, kind = transfer.credit_key, f"transfer.{change}"
    body = encode(kind, at, transfer_record(inbox, transfer))
    return Message(message_id(key, change, occasion), key, kind, body, transfer.creditable)
