"""The database work that `listen` hands to a second process (a `Writer`), so that it never delays an
acknowledgement."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from wsctl.forwarding import sending
from wsctl.inbox import redecide
from wsctl.inbox.backlog import decide_step
from wsctl.inbox.model import KeylessInbox
from wsctl.inbox.repository import listeners, undecided
from wsctl.inbox.repository.queue import Lease
from wsctl.profile.keys import keys_stamp
from wsctl.providers import PROVIDERS
from wsctl.receiver.overwriting import newest_rows
from wsctl.store import backlog
from wsctl.store.database import Database, Row


class Step(NamedTuple):
    unlogged: list[bytes]
    has_more: bool
    newest_rows: list[int]


def decide(db: Database, provider: str, profile: str, beating_pid: int | None) -> Step:
    """Decide the oldest acknowledged webhooks, and collect their outcomes for the log. With `beating_pid`, also record
    that this `listen` is alive. If there is nothing to do, it takes no lock."""
    inbox, unlogged, is_all = KeylessInbox(db, PROVIDERS[provider], profile), [], True
    if beating_pid or backlog.has_any_from(db, inf) or listeners.has_unlogged(db):
        with db.transaction():
            is_all, unlogged = decide_step(inbox), listeners.take_for_log(db)
            if beating_pid:
                listeners.beat(db, beating_pid)
    backlog.tidy(db)
    return Step(unlogged, not is_all, newest_rows(db))


def decide_marked(db: Database, provider: str, profile: str) -> bool:
    """Carry on where a command that changed an asset, an address or a setting was cut short. True if it did."""
    return undecided.has_any(db) and bool(redecide.decide_some(KeylessInbox(db, PROVIDERS[provider], profile)))


def exchange(
    db: Database,
    provider: str,
    profile: str,
    attempts: Sequence[sending.SendResult],
    room: int,
    lease: float,
    stamp: list[Row],
) -> list[Lease]:
    """Record the results of attempts to forward, and reserve up to `room` more messages for `lease` seconds.

    None is reserved while webhooks are still undecided, since one of them may reverse a credit that is about to be
    sent. Nor is any if `stamp` is out of date: the app's URL or secret may have changed, or forwarding been disabled.
    """
    with db.transaction():
        may_send = decide_step(KeylessInbox(db, PROVIDERS[provider], profile)) and keys_stamp(db) == stamp
        return sending.exchange(db, attempts, room if may_send else 0, lease)
