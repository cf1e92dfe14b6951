"""Importing events from files: captures that verify, or saved pages of a feed that the operator vouches for."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from mmap import ACCESS_READ, mmap
from pathlib import Path
from statistics import median

from msgspec import Raw

from wsctl import clock, jsontext
from wsctl.errors import UsageError
from wsctl.files import MIB
from wsctl.forwarding import sending
from wsctl.inbox.backlog import up_to_date
from wsctl.inbox.intake import IncomingEvent, PackedEvents, as_stored, ingest_packed, pack, pulled, pushed
from wsctl.inbox.model import Inbox
from wsctl.inbox.pipeline import stored_in_turn
from wsctl.inbox.tally import Tally
from wsctl.ingest.pruning import Restorer
from wsctl.offline.captures.capture import Capture
from wsctl.offline.captures.reading import CaptureReader
from wsctl.profile.profile import Profile
from wsctl.providers import PROVIDERS
from wsctl.providers.events import Reader
from wsctl.providers.signing import TOLERANCE, Refusal, Trust

MAX_PAGE = 1024 * MIB
_SMALL, _LARGE = 2000, 8000


class Imported(Tally):
    refused: int = 0
    restored: int = 0
    """Payloads that `events prune` had moved out."""


class Importer:
    """With `vouched` (--trust), events without a signature are taken too. If `trust` is None, signatures are not
    verified, which is for events that come from an inbox that has verified them already."""

    def __init__(self, profile: Profile, trust: Trust | None, vouched: bool, warn: Callable[[str], None]) -> None:
        self.result = Imported()
        self._profile, self._trust, self._vouched, self._warn = profile, trust, vouched, warn
        self._reader, self._scheme = profile.reader(), profile.provider.scheme

    def take_files(self, paths: Sequence[Path]) -> CaptureReader:
        """Returns the reader of the captures among them, which knows what it has skipped."""
        if len(paths) > 1:
            # A shell lists page10 before page9, and a sweep that is decided before its deposit would be credited.
            paths = sorted(paths, key=self._time_of_page)
        captures = CaptureReader([path for path in paths if not self._take_page(path)])
        restorer = Restorer(self._profile)
        self.take_captures(restorer.others(captures))
        sending.resume(self._profile.db)
        self.result.restored = restorer.count
        if not (self.result.read or self.result.refused or self.result.restored):
            skipped = f" Skipped requests that are not webhooks: {captures.skipped}." if captures.skipped else ""
            raise UsageError(f"Those files contain no event.{skipped}", code="nothing_to_import")
        return captures

    def _time_of_page(self, path: Path) -> float:
        """When the money on a page moved: the median of about ten rows, so that no odd row misplaces the page. Any
        other file gets 0, so those keep their order."""
        rows = _page_rows(path, self._reader) or []
        stages = (self._reader.read(bytes(row), pulled=True).stage for row in rows[:: len(rows) // 10 + 1])
        return median([stage.occurred_at for stage in stages if stage and stage.occurred_at] or [0])

    def _take_page(self, path: Path) -> bool:
        """False if the file is no page of the feed."""
        if (rows := _page_rows(path, self._reader)) is None:
            for other in PROVIDERS.values():
                if other is not self._profile.provider and _page_rows(path, other.reader({})):
                    raise UsageError(
                        f"{path} is a page of {other.title}'s feed.", "Pick that provider's profile with -p."
                    )
            return False
        if not self._vouched:
            raise UsageError(f"{path} is a page of the feed, which has no signatures.", "Pass --trust to take it.")
        now = clock.now()
        self.take(pulled(self._reader, bytes(row), "import", now) for row in rows)
        return True

    def take_captures(self, captures: Iterable[Capture]) -> None:
        self.take(self._authentic(captures))

    def take(self, incoming: Iterable[IncomingEvent]) -> None:
        # A scratch store's commits cost nothing, so there large batches would only take memory.
        batches = _growing_batches(incoming, _LARGE if self._profile.name else _SMALL)
        first = next(batches)
        packs = (pack(self._reader, batch) for batch in chain([first], batches))
        for outcomes in stored_in_turn(self._profile, _store, packs, len(first) == _SMALL):
            self.result.add(outcomes)

    def _authentic(self, captures: Iterable[Capture]) -> Iterator[IncomingEvent]:
        for capture in captures:
            try:
                yield self._admit(capture)
            except Refusal as refusal:
                self.result.refused += 1
                self._warn(f"{capture.source}: {refusal.cause}: {refusal.detail}")

    def _admit(self, capture: Capture) -> IncomingEvent:
        request, scheme = capture.request, self._scheme
        if capture.provider is not self._profile.provider:
            raise Refusal("wrong_provider", f"It is from {capture.provider.title}.")
        if scheme.is_signed(request):
            if self._trust:
                scheme.verify_saved(request, self._trust)
            # Date the event by when it was sent, not by this import. PQPA's events carry no time of their own, so an
            # old one would otherwise look new, and be forwarded to the app.
            signed_at, recorded = scheme.signed_at(request), request.received_at
            received_at = recorded if recorded and abs(recorded - signed_at) <= TOLERANCE else signed_at
            return pushed(self._reader, as_stored(scheme, request, min(received_at, clock.now())), "import")
        if not self._vouched:
            raise Refusal("unsigned", "It was pulled from the feed, and has no signature. Pass --trust.")
        return pulled(self._reader, request.body, "import", request.received_at or clock.now())


def _store(inbox: Inbox, packed: PackedEvents) -> list[str]:
    with up_to_date(inbox):
        sending.defer(inbox.db)  # until the import ends, since a later file may revert what this one makes final
        return ingest_packed(inbox, packed)


def _growing_batches(incoming: Iterable[IncomingEvent], largest: int) -> Iterator[list[IncomingEvent]]:
    """Batches start small, so that the writing process has work early, and grow, since large commits cost less for each
    event. A batch also ends once its bodies exceed 16 MiB."""
    batch, size, limit = [], 0, _SMALL
    for event in incoming:
        batch.append(event)
        size += len(event.body)
        if len(batch) == limit or size > 16 * MIB:
            yield batch
            batch, size, limit = [], 0, min(limit + _SMALL // 2, largest)
    yield batch


def _page_rows(path: Path, reader: Reader) -> list[Raw] | None:
    """The rows of a saved page, or None if the file is something else."""
    if reader.page_field is None or not path.is_file() or not 0 < path.stat().st_size <= MAX_PAGE:
        return None
    with path.open("rb") as file:
        page = memoryview(mmap(file.fileno(), 0, access=ACCESS_READ))  # only what is looked at is read
    try:
        rows = jsontext.exact_rows(page[3:] if bytes(page[:3]) == BOM_UTF8 else page, reader.page_field)
        # webhook.site's export has a `data` array too.
        return None if rows and "headers" in jsontext.decode(bytes(rows[0])) else rows
    except (ValueError, TypeError):
        return None
