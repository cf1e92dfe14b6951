"""Guards against a provider's pages that never end, or are far too large."""

from collections.abc import Hashable, Iterable, Sized

from wsctl.errors import Error, ProviderError
from wsctl.wire.http import Reply

MAX_EMPTY_PAGES = 100
_MAX_EXCESS = 10


class PagingGuard:
    """Finds a cycle of any length while it remembers only two pages, by Brent's algorithm."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._pages = self._empty_pages = 0
        self._previous: set[Hashable] = set()
        self._checkpoint: set[Hashable] = set()

    def advance(self, marks: Iterable[Hashable], *, empty: bool = False) -> None:
        """`marks` are values that must be unique to this page, such as its cursor or its ids."""
        page = set(marks)
        self._pages += 1
        self._empty_pages = self._empty_pages + 1 if empty else 0
        if page & self._previous or page & self._checkpoint or self._empty_pages >= MAX_EMPTY_PAGES:
            raise self.stalled()
        self._previous = page
        if self._pages.bit_count() == 1:  # Each checkpoint is kept twice as long, until a whole cycle fits.
            self._checkpoint = page

    def stalled(self) -> Error:
        hint = "The list is incomplete. If this provider pages in another way, see its page in the manual."
        return ProviderError(f"Paging through {self._what} makes no progress.", hint, code="paging_stalled")


def check_rows(reply: Reply, rows: Sized, asked: int) -> None:
    """A provider may round the limit up, but a page far beyond it would take too much memory."""
    if len(rows) > _MAX_EXCESS * asked:
        raise reply.unexpected(f"a page has {len(rows):,} rows, where {asked:,} were asked for")
