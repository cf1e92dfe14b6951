"""Queueing messages for the operator's app: in order for each credit key, and never a stale credit.

A stream is the messages of one credit key. Only the first unfinished message of a stream has a `due_at`. The others get
one when their turn comes, so a backlog behind a stuck message costs nothing to skip.
"""

from collections.abc import Collection, Sequence

from wsctl import clock
from wsctl.inbox.messages import Message
from wsctl.inbox.repository import queue
from wsctl.store.database import Database


def enqueue(db: Database, messages: Sequence[Message], outdated: Collection[str] = ()) -> int:
    """Withdraw the unsent credits of `outdated` streams. Then queue the new messages, and count them."""
    if not (messages or outdated):
        return 0
    if outdated:
        queue.supersede_credits(db, outdated)
    updates = [message.update for message in messages if message.update]
    states = queue.states_of(db, [message.id for message in (*messages, *updates)])
    fresh = [message for message in messages if states.get(message.id, "superseded") == "superseded"]
    fresh += [m.update for m in messages if m.update and m.id in states and m.update.id not in states]
    _append(db, fresh, states)
    if outdated:
        queue.wake(db, outdated, clock.now())
    return len(fresh)


def send_again(db: Database, messages: Sequence[Message]) -> None:
    """Queue even messages that were delivered. A message that is still waiting keeps its place."""
    states = queue.states_of(db, [message.id for message in messages])
    _append(db, [message for message in messages if states.get(message.id) not in ("pending", "dead")], states)
    queue.wake(db, {message.stream for message in messages}, clock.now())


def _append(db: Database, messages: Sequence[Message], states: Collection[str]) -> None:
    by_id = {message.id: message for message in messages}
    if replaced := [name for name in by_id if name in states]:
        queue.free_ids(db, replaced)
    busy, now, rows = queue.busy_streams(db, {message.stream for message in messages}), clock.now(), []
    for message in by_id.values():
        due_at = None if message.stream in busy else now
        known = message.id in states
        rows.append((message.id, message.stream, message.type, message.body, message.credits, known, now, due_at))
        busy.add(message.stream)
    queue.append(db, rows)
