"""Changing a profile's settings, and reading its stored events again under them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from wsctl.inbox import redecide
from wsctl.inbox.backlog import fault_of, up_to_date
from wsctl.inbox.batch import Batch
from wsctl.inbox.intake import IncomingEvent, ingest_into, read_again
from wsctl.inbox.model import StoredEvent
from wsctl.inbox.repository import events, policy, undecided
from wsctl.profile import audit
from wsctl.profile.profile import Profile
from wsctl.profile.settings import as_logged, by_name, changed
from wsctl.progress import Progress
from wsctl.providers.events import Event
from wsctl.providers.provider import CREDIT_PREFIX


def change_settings(profile: Profile, values: Mapping[str, str], paths: Sequence[str], progress: Progress) -> int:
    """Returns how many stored transfers changed."""
    db = profile.db
    with db.transaction():
        before, old = policy.load(db).options, by_name(profile.settings, profile.provider)
        profile.settings = changed(profile.settings, profile.provider, values, paths)
        after, new = policy.load(db).options, by_name(profile.settings, profile.provider)
        for name in sorted(name for name in old | new if old.get(name) != new.get(name)):
            detail = audit.change(as_logged(name, new.get(name)), as_logged(name, old.get(name)))
            audit.record(db, "profile.set", name, detail=detail)
        if before | {CREDIT_PREFIX: ""} == after | {CREDIT_PREFIX: ""}:  # The prefix affects only new transfers.
            return 0
        undecided.mark_all(db)
    _recover_quarantined(profile)
    return redecide.decide_marked(profile, progress)


def reprocess(profile: Profile, progress: Progress) -> dict[str, int]:
    """Read every event again, the quarantined ones too, and decide every transfer again."""
    counts = _recover_quarantined(profile)
    with profile.db.transaction():
        undecided.mark_all(profile.db)
    changes = redecide.decide_marked(profile, progress)
    return {"recovered": counts["recovered"], "quarantined": counts["quarantined"], "transfers_changed": changes}


def _recover_quarantined(profile: Profile) -> Counter[str]:
    db, reader, counts = profile.db, profile.reader(), Counter[str]()
    for seq in events.quarantined_seqs(db):
        with up_to_date(profile):
            for old in events.with_seqs(db, [seq]):
                if old.state != "quarantined" or (event := read_again(reader, old)).state == "quarantined":
                    counts["quarantined"] += 1
                    continue
                fault = fault_of(db, partial(_replace, profile, old, event))
                counts["quarantined" if fault else "recovered"] += 1
    return counts


def _replace(profile: Profile, old: StoredEvent, event: Event) -> None:
    events.delete(profile.db, old)
    named, batch = events.forget_unreadable_reversal(profile.db, old), Batch(profile)
    batch.load(ids=named, event_ids=named, hashes=named)
    ingest_into(batch, [IncomingEvent(event, old.body, old.source, old.received_at, old.path, old.headers)])
