"""Deciding stored transfers again, when something that they were decided from has changed.

The change and the list of transfers that it touches commit together. The list is then worked off in short
transactions, so that `listen` keeps deciding new webhooks, and by the next process if this one dies. Nothing is
forwarded until it is empty.
"""

from collections.abc import Collection

from msgspec.structs import replace

from wsctl.inbox.backlog import up_to_date
from wsctl.inbox.batch import Batch
from wsctl.inbox.intake import read_again
from wsctl.inbox.model import Inbox, claim_of
from wsctl.inbox.repository import events, undecided
from wsctl.money.model import Transfer
from wsctl.progress import Progress
from wsctl.store.database import yield_write_lock

_CHUNK = 1000


def decide_marked(inbox: Inbox, progress: Progress) -> int:
    """Returns how many transfers changed."""
    changed = 0
    with progress("Deciding transfers again", undecided.count(inbox.db)) as advance:
        while undecided.has_any(inbox.db):
            done, its_changes = decide_some(inbox)
            changed += its_changes
            advance(done)
            yield_write_lock()
    return changed


def decide_some(inbox: Inbox) -> tuple[int, int]:
    """Returns how many it took off the list, and how many transfers changed."""
    with up_to_date(inbox):
        marked, batch = undecided.take(inbox.db, _CHUNK), Batch(inbox)
        batch.load(seqs=marked)
        read_events_again(batch, [transfer for transfer in batch.transfers.values() if marked.get(transfer.seq or 0)])
        return len(marked), len(batch.save())


def read_events_again(batch: Batch, wanted: Collection[Transfer]) -> None:
    """An event that cannot be read under today's settings keeps the claim that it had.

    A credited transfer's events also keep their states, unless it is being restated: no setting takes a credit back.
    """
    if not wanted:
        return
    reader = batch.inbox.provider.reader(batch.policy.options)
    found = events.with_ids(batch.inbox.db, {name for transfer in wanted for name in transfer.event_ids})
    stored = {(event.event_id, event.scope, event.digest): event for event in found}
    hashes = []
    for transfer in wanted:
        claims, keeps_states = [], transfer.creditable and transfer.credit_key not in batch.restating
        for old in transfer.claims:
            event = stored.get((old.event_id, old.scope, old.digest))
            if event and (stage := read_again(reader, event).stage):
                state = old.state if keeps_states else stage.state
                claims.append(replace(claim_of(event, stage, old.subscription), state=state, pulled_too=old.pulled_too))
            else:
                claims.append(old)
        if tuple(claims) != transfer.claims:
            batch.transfers[transfer.id, transfer.subscription_id] = replace(transfer, claims=tuple(claims))
            hashes += [claim.facts.tx_hash for claim in claims if claim.facts.tx_hash]
    batch.load(hashes=hashes)
