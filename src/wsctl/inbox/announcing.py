"""Which changes the operator's app hears of, and when. `messages.py` has what it is told."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wsctl import clock
from wsctl.grouping import grouped
from wsctl.inbox import messages, outbox
from wsctl.inbox.model import Inbox
from wsctl.inbox.repository import queue
from wsctl.inbox.repository.policy import Policy
from wsctl.money.model import CHAIN_SCAN, Transfer
from wsctl.money.ownership import UNKNOWN_SUBSCRIPTION
from wsctl.money.rules import Decision, lead
from wsctl.store.database import Database

_DAY = 86400
_HISTORY = 3 * _DAY
"""A first credit is not sent if its block is more than this many seconds older than the start of forwarding, since the
app may have credited it before wsctl was in use."""


class News(NamedTuple):
    """A reason to tell the app of a credit key that it has never heard of."""

    at: float
    """The message's time."""
    is_asked_for: bool = False
    """A person has asked for it to be sent, so it is sent however old it is."""


def announce(
    inbox: Inbox, policy: Policy, decision: Decision, stored: Mapping[int, Transfer], news: Mapping[str, News]
) -> int:
    """Queue the messages that bring the app up to date, note that in the transfers, and return how many."""
    now, found, outdated = clock.now(), list[messages.Message](), list[str]()
    has_entry = {entry.credit_key for entry in decision.entries}
    credited_before = {transfer.credit_key for transfer in stored.values() if transfer.claimed}
    # If the app was told of a transfer that is a duplicate, it must also be told of the credit key that has the money.
    # The exception is a duplicate that is subject to a chain check, of a deposit that was credited earlier: it may be
    # forged, and must not cause a credit from before forwarding began to be sent.
    heard_of = {
        t.duplicate_of
        for t in decision.transfers
        if t.told and not (t.chain_status and t.duplicate_of in credited_before)
    }
    groups = grouped(decision.transfers, lambda transfer: transfer.credit_key)
    log_ids = credit_ids(inbox.db, [lead(group) for key, group in groups.items() if key in has_entry or key in news])
    for key, group in groups.items():
        first, last_told = lead(group), max(group, key=lambda t: (t.told is not None, t.updates))
        first.told, first.releases, first.updates = told = last_told.told, last_told.releases, last_told.updates
        before, has_heard = stored.get(first.seq or 0), told[0] is not None
        is_news = key in news or key in heard_of or any(transfer.withheld for transfer in group)
        is_news = is_news or (not has_heard and _had_to_wait(before, now))
        if (
            must_wait(first)
            or _could_undo_a_credit(first, policy)
            or not (has_heard or first.counted or first.rejected)
        ):
            first.withheld = is_news
            continue
        if not (has_heard or is_news):
            continue
        is_first_credit = first.creditable and not (has_heard and key in credited_before)
        if is_first_credit and _is_history(first, policy) and not (key in news and news[key].is_asked_for):
            first.told = None
        elif first.creditable and key not in has_entry and before and first.told == messages.summary(before):
            first.told = messages.summary(first)  # the credit is as it was, whatever else is now known of it
        else:
            at, restored_at = news[key].at if key in news else now, _restore_that_hides(first, policy)
            occasion = messages.Occasion(at, log_ids.get(key), is_first_credit, restored_at)
            if new := messages.announce(inbox, first, occasion):
                found += new
                outdated += [key] * has_heard
        for transfer in group:
            transfer.told, transfer.releases, transfer.updates = first.told, first.releases, first.updates
            transfer.withheld = False
    return outbox.enqueue(inbox.db, found, outdated)


def credit_ids(db: Database, transfers: Sequence[Transfer]) -> dict[str, str]:
    """The message id for each credit that is to be sent under an id made from its on-chain log, by credit key.

    A key is left out if its credit was already queued under the id made from the key, since a new id would credit it
    twice. It is also left out if another key has used the log's id, since the app would drop it as a repeat.
    """
    by_log = {t.credit_key: messages.log_id(t.chain_ref) for t in transfers if t.basis == "chain" and t.chain_ref}
    used = queue.streams_of(db, [*by_log.values(), *map(messages.key_id, by_log)]) if by_log else {}
    return {
        key: name for key, name in by_log.items() if used.get(name, key) == key and messages.key_id(key) not in used
    }


def must_wait(transfer: Transfer) -> bool:
    """Whether to tell the app nothing yet, because the transfer only waits for a chain check or for its subscription to
    be looked up, which needs no person. If the app was last told that it is credited, it must hear at once."""
    is_looked_up = transfer.why_not == "held" and all(UNKNOWN_SUBSCRIPTION in hold.causes for hold in transfer.holds)
    has_credit = transfer.claimed and (transfer.told or "").startswith("final")
    return (transfer.why_not == "awaiting_chain" or is_looked_up) and not has_credit


def _could_undo_a_credit(transfer: Transfer, policy: Policy) -> bool:
    """Whether to keep back a message that says "not creditable", because the app may have this deposit as credited: by
    another profile, or by this one before it was restored from a backup. The app would reverse that credit, and then
    drop the credit that follows as a repeat."""
    is_ruled_out = transfer.rejected or any(hold.code in ("manual", "reused_id") for hold in transfer.holds)
    if transfer.claimed or is_ruled_out or transfer.direction != "in" or transfer.state in ("reverted", "failed"):
        return False
    if transfer.subscription_id == CHAIN_SCAN and (transfer.told or transfer.duplicate_of):
        return True
    return _restore_that_hides(transfer, policy) is not None and not transfer.testnet


def _restore_that_hides(transfer: Transfer, policy: Policy) -> float | None:
    """The time of the restore, if the app may have heard of this transfer from the store that the backup replaced."""
    slack = _DAY if transfer.occurred_at is None else 0  # with no time of its own, it may be an old one, sent again
    return policy.restored_at if policy.restored_at and transfer.moment <= policy.restored_at + slack else None


def _is_history(transfer: Transfer, policy: Policy) -> bool:
    """Whether the deposit's block is so much older than forwarding that the app may have credited it by other means.

    The block's time comes from the chain if possible. Otherwise the latest time in any event is used, so that a forged
    event with an old date cannot keep a credit from the app.
    """
    verdicts = (v for v in transfer.verdicts if any(log.ref == transfer.chain_ref for log in v.matches))
    claimed = max((claim.occurred_at or 0 for claim in transfer.claims if claim.facts.block_hash), default=None)
    block_time = next((v.block_time for v in verdicts), None) or claimed
    return bool(block_time) and float(block_time or 0) < (policy.forward_since or 0) - _HISTORY


def _had_to_wait(before: Transfer | None, now: float) -> bool:
    """A deposit that was still awaiting the chain when forwarding began is forwarded: nobody has credited it."""
    if before is None or before.why_not != "awaiting_chain" or before.claimed:
        return False
    return now - before.first_received_at < _DAY and any(claim.signed for claim in before.claims)
