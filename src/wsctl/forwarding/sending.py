"""Which queued messages may be sent now, and when a failed one is tried again. Each is sent at least once."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from wsctl import clock, jsontext
from wsctl.inbox.repository import policy, queue, undecided
from wsctl.inbox.repository.queue import Lease
from wsctl.store.database import Database
from wsctl.times import rfc3339

MAX_ATTEMPTS = 36
"""With the delays below, a message is tried for about a day."""
_MAX_DELAY = 3600
_DEFERRAL = 120
_CLOCK_SLACK = 5


class ForwardRecord(Struct):
    id: str
    type: str
    credit_key: str
    state: str
    attempts: int
    error: str | None
    created_at: str
    next_attempt_at: str | None
    raw: object
    delivered_at: str | None
    profile: str | None


class SendResult(NamedTuple):
    message: Lease
    error: str | None
    retry_after: float | None = None


def delay(attempts: int, retry_after: float | None = None) -> float:
    """With jitter, so that messages which failed together do not come back together."""
    backoff = min(0.5 * 2.0 ** (attempts - 1), _MAX_DELAY) * random.uniform(0.8, 1)
    return max(backoff, min(retry_after or 0, _MAX_DELAY) * random.uniform(1, 1.1))


def is_last(lease: Lease) -> bool:
    return lease.attempts >= MAX_ATTEMPTS


def defer(db: Database) -> None:
    """Pause sending, since the next page of a feed may revert what this page made final.
    The pause expires, in case the caller dies before `resume`."""
    queue.defer_until(db, clock.now() + _DEFERRAL)


def resume(db: Database) -> None:
    with db.transaction():
        queue.defer_until(db, None)


def wake_all(db: Database) -> None:
    """Make the next message of every credit key due, if it has no time set. A `listen` from wsctl 0.1.0 that is still
    running after the upgrade does not know of superseded messages, and can leave those behind one waiting for ever."""
    with db.transaction():
        queue.wake(db, None, clock.now())


def follow_clock(db: Database) -> None:
    """After the clock has stepped back, no message waits longer than it was meant to."""
    with db.transaction():
        queue.shorten_waits(db, clock.now(), _CLOCK_SLACK)


def exchange(db: Database, attempts: Sequence[SendResult], wanted: int, lease: float) -> list[Lease]:
    """Record the attempts, and lease up to `wanted` messages that are due."""
    with db.transaction():
        now = clock.now()  # read after the wait for the lock, or a new lease could already be expired
        queue.mark_delivered(db, [sent for sent, error, _ in attempts if error is None], now)
        failures = [
            (sent, error, None if is_last(sent) else delay(sent.attempts, retry_after))
            for sent, error, retry_after in attempts
            if error
        ]
        queue.mark_failed(db, failures, now)
        if streams := [*(attempt.message.stream for attempt in attempts), *queue.end_superseded_leases(db, now)]:
            queue.wake(db, streams, now)
        return [] if reason_to_wait(db) else queue.lease(db, now, lease, wanted)


def reason_to_wait(db: Database) -> str | None:
    """Why a queued credit may be out of date, although the inbox does not say so yet."""
    if policy.load(db).awaits_sync:
        return "the profile awaits its first sync after a restore"
    if undecided.has_any(db):
        return "transfers are being decided again"
    return "a sync or an import is under way" if 0 < queue.deferred_until(db) - clock.now() <= _DEFERRAL else None


def record_of(message: queue.StoredMessage, profile: str | None) -> ForwardRecord:
    return ForwardRecord(
        *message[:6],
        created_at=rfc3339(message.created_at),
        next_attempt_at=rfc3339(message.due_at) if message.state == "pending" else None,
        raw=jsontext.decode_or_text(message.body),
        delivered_at=rfc3339(message.delivered_at),
        profile=profile,
    )
