"""What the operator's app is told when a transfer changes. This is pure code.

A message's id names the change and not the event, so a retry, a resync or a restore gives the same one. The recipe for
those ids is part of the stored format.
"""

from hashlib import sha256
from typing import NamedTuple

from wsctl import jsontext
from wsctl.addresses import plain
from wsctl.inbox.model import Inbox, StoredEvent
from wsctl.inbox.records import event_record, transfer_record
from wsctl.money.judging import without_chain
from wsctl.money.model import Transfer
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


class Occasion(NamedTuple):
    at: float
    log_id: str | None
    """The id for a credit, if that is named after its log."""
    is_first_credit: bool
    restored_at: float | None
    """Set if the app may have heard of the transfer from a store that has since been restored."""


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


def announce(inbox: Inbox, transfer: Transfer, occasion: Occasion) -> list[Message]:
    """Returns the messages that bring the app up to date, and records them in `transfer.told`."""
    before, transfer.told = transfer.told, summary(transfer)
    if before == transfer.told:
        return []
    state = present_state(inbox, transfer, occasion.at, occasion.log_id)
    # A first credit that is named after its log goes out alone. Another profile may have credited the same log, and the
    # app then drops this message as a repeat. A `released` or `updated` beside it would have a new id, and would credit
    # the deposit a second time.
    if before is None or (occasion.is_first_credit and occasion.log_id):
        transfer.releases += (before or "").startswith("held")
        return [state]
    change = change_of(transfer)
    is_released = before.startswith("held") and change not in ("held", "reverted", "rejected")
    transfer.releases += is_released
    queue = [_transfer_message(inbox, transfer, "released", transfer.releases, occasion.at)] * is_released + [state]
    update = next_update(inbox, transfer, occasion.at, occasion.restored_at)
    if occasion.log_id and before.startswith("final"):
        return [update, state]  # the credit may have moved to another log, and a `final` alone would add to it
    # A restore turns the counts of releases and updates back, so the app may know these ids from other changes.
    if occasion.restored_at and (is_released or change == "held" or (before.startswith("final") and change == "final")):
        return [*queue, update]
    return queue if is_released else [state._replace(update=update)]


def present_state(inbox: Inbox, transfer: Transfer, at: float, log_id: str | None) -> Message:
    change = change_of(transfer)
    message = _transfer_message(
        inbox, transfer, change, transfer.releases if change == "held" else transfer.creditable, at
    )
    return message._replace(id=log_id) if log_id else message


def next_update(inbox: Inbox, transfer: Transfer, at: float, restored_at: float | None) -> Message:
    """The present state, under an id that the app has not seen."""
    transfer.updates += 1
    return _transfer_message(inbox, transfer, "updated", [transfer.updates, transfer.told, restored_at], at)


def update_as(name: str, inbox: Inbox, transfer: Transfer, at: float) -> Message:
    return _transfer_message(inbox, transfer, "updated", None, at)._replace(id=name)


def log_id(chain_ref: str) -> str:
    """The id of the message that credits a log. It is the same in every profile, and after every restore.

    It leaves out the chain's name, which two profiles may not share. A transaction's hash already differs by chain.
    """
    return message_id("log", *without_chain(chain_ref))


def key_id(credit_key: str) -> str:
    """The id of the message that credits a deposit, where that id is not made from an on-chain log."""
    return message_id(credit_key, "final", True)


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
