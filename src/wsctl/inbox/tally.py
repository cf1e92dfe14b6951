from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from wsctl.inbox.intake import DUPLICATE


class Tally(Struct):
    """What became of a run of events. `new` includes the quarantined and the conflicting."""

    read: int = 0
    new: int = 0
    duplicates: int = 0
    quarantined: int = 0
    conflicts: int = 0

    def add(self, outcomes: Iterable[str]) -> None:
        counts = Counter(outcomes)
        self.read += counts.total()
        self.new += counts.total() - counts[DUPLICATE]
        self.duplicates += counts[DUPLICATE]
        self.quarantined += counts["quarantined"]
        self.conflicts += counts["conflict"]
