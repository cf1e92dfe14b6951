"""Moving old payloads to an archive, and back.

A pruned row keeps the columns that deduplicate it, and a digest of its payload. The digest authenticates the archive,
so a restore needs no signing key.
"""

from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from wsctl import jsontext
from wsctl.batches import batched
from wsctl.files import private_file
from wsctl.inbox.model import pruned_body
from wsctl.inbox.repository import archive, events
from wsctl.offline.captures.capture import Capture, capture_line
from wsctl.profile import audit
from wsctl.profile.profile import Profile
from wsctl.progress import Progress
from wsctl.store.database import yield_write_lock
from wsctl.times import rfc3339

_CHUNK = 1000


class Pruned(Struct):
    events: int
    messages: int
    archive: str | None


def prune(profile: Profile, before: float, path: Path, progress: Progress, dry_run: bool) -> Pruned:
    """Nothing is removed until the whole archive is on disk."""
    from wsctl.ingest.sync import note_mentions  # It loads the HTTP client, which `events import` can do without.

    db = profile.db
    event_seqs, message_seqs = array("q", archive.old_events(db, before)), array("q", archive.old_messages(db, before))
    if dry_run or not (event_seqs or message_seqs):
        return Pruned(len(event_seqs), len(message_seqs), None)
    note_mentions(profile)  # This reads the payloads, so it must come first.
    with progress("Pruning", 2 * (len(event_seqs) + len(message_seqs))) as advance:
        with private_file(path, replace=False) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            for seqs in batched(event_seqs, _CHUNK):
                file.writelines(capture_line(profile.provider, e.request()) for e in events.with_seqs(db, seqs))
                advance(len(seqs))
            for seqs in batched(message_seqs, _CHUNK):
                file.writelines(_message_line(*message) for message in archive.messages(db, seqs))
                advance(len(seqs))
        with db.transaction():
            audit.record(db, "events.prune", path.name, detail=f"before {rfc3339(before)}")
        for seqs in batched(event_seqs, _CHUNK):
            with db.transaction():
                found = (event for event in events.with_seqs(db, seqs) if not event.is_pruned)
                archive.set_payloads(db, [(pruned_body(e.body), e.headers and "", e.seq or 0) for e in found])
            advance(len(seqs))
            yield_write_lock()
        for seqs in batched(message_seqs, _CHUNK):
            with db.transaction():
                archive.empty_messages(db, seqs)
            advance(len(seqs))
    db.compact()
    return Pruned(len(event_seqs), len(message_seqs), str(path))


def _message_line(message_id: str, body: bytes) -> str:
    """The message as the app got it. It is not a provider's webhook, so an import skips it."""
    request = {"method": "POST", "path": "/", "headers": {"webhook-id": message_id}, "body": bytes(body).decode()}
    return jsontext.encode(request).decode() + "\n"


class Restorer:
    def __init__(self, profile: Profile) -> None:
        self._profile, self.count = profile, 0

    def others(self, captures: Iterable[Capture]) -> Iterator[Capture]:
        """Puts back each payload that was pruned, and yields the other captures."""
        if not archive.was_pruned(self._profile.db):
            yield from captures
            return
        db, reader, scheme = self._profile.db, self._profile.reader(), self._profile.provider.scheme
        for chunk in batched(captures, _CHUNK):
            ids = {reader.read(c.request.body, pulled=not scheme.is_signed(c.request)).id for c in chunk}
            pruned = {bytes(event.body): event for event in events.with_ids(db, ids) if event.is_pruned}
            payloads = []
            for capture in chunk:
                if event := pruned.pop(pruned_body(capture.request.body), None):
                    headers = jsontext.encode(capture.request.headers_named(scheme.header_keys)).decode()
                    payloads.append((capture.request.body, headers if event.signed else None, event.seq or 0))
                else:
                    yield capture
            if payloads:
                with db.transaction():
                    archive.set_payloads(db, payloads)
                self.count += len(payloads)
