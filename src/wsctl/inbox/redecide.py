"""Deciding stored transfers again, when something that they were decided from has changed.

The change and the list of transfers that it touches commit together. The list is then worked off in short
transactions, so that `listen` keeps acknowledging, and by the next process if this one dies. Nothing is forwarded
until it is empty.
"""

import time
from collections.abc import Collection

from msgspec.structs import replace

from wsctl.inbox.batch import Batch, watched_address
from wsctl.inbox.intake import read_again
from wsctl.inbox.model import Inbox, Transfer, claim_of
from wsctl.inbox.repository import events, transfers
from wsctl.inbox.repository.addresses import NetworkAddress
from wsctl.progress import Progress

_CHUNK = 1000


def decide_marked(inbox: Inbox, progress: Progress) -> int:
    """Returns how many transfers changed."""
    changed = 0
    with progress("Deciding transfers again", transfers.count_undecided(inbox.db)) as advance:
        while transfers.has_undecided(inbox.db):
            done, its_changes = decide_some(inbox)
            changed += its_changes
            advance(done)
            time.sleep(0.005)  # let other writers in, since SQLite's lock has no queue
    return changed


def decide_some(inbox: Inbox) -> tuple[int, int]:
    """Returns how many it took off the list, and how many transfers changed."""
    with inbox.db.transaction():
        marked, batch = transfers.take_undecided(inbox.db, _CHUNK), Batch(inbox)
        batch.load(seqs=marked)
        _read_again(batch, [transfer for transfer in batch.transfers.values() if marked.get(transfer.seq or 0)])
        return len(marked), len(batch.save())


def _read_again(batch: Batch, wanted: Collection[Transfer]) -> None:
    """An event that cannot be read under today's settings keeps the claim that it had."""
    if not wanted:
        return
    reader = batch.inbox.provider.reader(batch.policy.options)
    found = events.with_ids(batch.inbox.db, {name for transfer in wanted for name in transfer.event_ids})
    stored = {(event.event_id, event.scope, event.digest): event for event in found}
    places, hashes = dict[NetworkAddress, float](), []
    for transfer in wanted:
        claims = []
        for claim in transfer.claims:
            event = stored.get((claim.event_id, claim.scope, claim.digest))
            if event and (stage := read_again(reader, event).stage):
                claim = claim_of(event, stage, claim.subscription)
            claims.append(claim)
        if tuple(claims) != transfer.claims:
            batch.transfers[transfer.id, transfer.subscription_id] = replace(transfer, claims=tuple(claims))
            hashes += [claim.facts.tx_hash for claim in claims if claim.facts.tx_hash]
            for place in filter(None, (watched_address(claim.facts) for claim in claims)):
                places[place] = min(transfer.moment, places.get(place, transfer.first_received_at))
    batch.load(hashes=hashes, senders=batch.watch(places))
