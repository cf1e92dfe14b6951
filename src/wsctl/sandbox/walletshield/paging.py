"""Pages of lists that only grow. A cursor is a place in one list, bound to the filters that it came with."""

import re
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Annotated, TypeVar

from msgspec import Meta, structs

from wsctl.sandbox.web import ApiError, Input, JsonResponse

T = TypeVar("T")


class PageQuery(Input, kw_only=True):
    """A subclass adds the filters."""

    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: str | None = None


class Pager:
    def __init__(self, run: str) -> None:
        self._run = run  # a cursor saved from another run of the sandbox names no place in this one

    def page(
        self,
        query: PageQuery,
        rows: Sequence[T],
        wanted: Callable[[T], bool],
        view: Callable[[T], object],
        *,
        earliest: int = 0,
        resumable: bool = False,
    ) -> JsonResponse:
        """Rows before `earliest` are gone. A `resumable` list gives a cursor on its last page too."""
        place = earliest if query.cursor is None else self._place(query, query.cursor, len(rows))
        if place < earliest:
            message = "Events after this cursor are no longer kept."
            raise ApiError(410, "cursor_expired", message, earliest_cursor=self._cursor(query, earliest))
        data: list[object] = []
        while place < len(rows):
            if wanted(rows[place]):
                if len(data) == query.limit:
                    break
                data.append(view(rows[place]))
            place += 1
        more = place < len(rows)
        cursor = self._cursor(query, place) if more or resumable else None
        return JsonResponse(200, {"data": data, "next_cursor": cursor, "has_more": more})

    def _cursor(self, query: PageQuery, place: int) -> str:
        return f"cur_{self._run}{_filters(query)}{place:x}"

    def _place(self, query: PageQuery, cursor: str, end: int) -> int:
        match = re.fullmatch(f"cur_{self._run}([0-9a-f]{{12}})([0-9a-f]{{1,12}})", cursor)
        if match and match[1] != _filters(query):
            raise ApiError(409, "cursor_filter_mismatch", "This cursor belongs to other filters.")
        if not match or int(match[2], 16) > end:
            raise ApiError(400, "invalid_cursor", "This cursor did not come from this run of the sandbox.")
        return int(match[2], 16)


def _filters(query: PageQuery) -> str:
    filters = structs.asdict(query) | {"limit": None, "cursor": None}
    return sha256(ascii(filters).encode()).hexdigest()[:12]
