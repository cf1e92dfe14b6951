"""Paging through `/v1/transactions`, which WaaS does not document."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from wsctl import clock, jsontext
from wsctl.errors import Error, ProviderError
from wsctl.providers import answers
from wsctl.times import rfc3339
from wsctl.wire.http import ApiClient, Params, Reply
from wsctl.wire.paging import PagingGuard, check_rows

_PARAM, _CURSOR, _FIRST_PAGE = "transactions-page-param", "transactions-cursor", "transactions-first-page"
_DAY = 86400


@dataclass
class _Page:
    reply: Reply
    rows: list[bytes]
    ids: list[str]

    @cached_property
    def document(self) -> Any:
        """Parsed on demand, since without a cursor only a list's first and last pages need it."""
        return self.reply.json()


class TransactionPages:
    """The paging parameter takes the last row's id, a cursor from the answer, or a page number."""

    def __init__(self, http: ApiClient, options: Mapping[str, str], since: float | None, size: int) -> None:
        self._http, self._options, self._since, self._size = http, options, since, size
        self._param = options.get(_PARAM, "before")
        self._is_numbered = _FIRST_PAGE in options and _CURSOR not in options

    def __iter__(self) -> Iterator[list[bytes]]:
        """Yields the rows of each page. It raises unless the list has plainly ended."""
        position = self._options[_FIRST_PAGE] if self._is_numbered else None
        page = first = self._get({self._param: position})
        previous, seen, progress = None, answers.Seen(), PagingGuard("transactions")
        fitting: dict[str, str] = {}
        try:
            while not self._repeats(page, previous):
                progress.advance(page.ids[:1] if self._is_numbered else page.ids, empty=not page.ids)
                seen = seen.and_page(page.rows)
                if page.rows:
                    yield page.rows
                if (position := self._next(page, position)) is None:
                    break
                previous, page = page, self._get({self._param: position})
            if self._goes_on(first, previous, page, seen):
                raise progress.stalled()
            if previous is first and self._is_doubtful(first, seen) and (fitting := self._settings_that_work(first)):
                raise progress.stalled()
        except ProviderError as error:
            if not (error.final and (error.code == "paging_stalled" or position)):
                raise
            fitting = fitting or self._settings_that_work(first)
            if not fitting and error.code != "paging_stalled":
                raise
            otherwise = f"Take {_PARAM}, {_CURSOR} or {_FIRST_PAGE} from your WaaS documentation."
            raise answers.incomplete_list(first.reply, "transactions", fitting, otherwise) from None

    def _get(self, paging: Params) -> _Page:
        params = {"createdFrom": rfc3339(self._since), "limit": self._size, **paging}
        reply = self._http.request("GET", "/v1/transactions", params=params)
        items = self._options.get("transactions-items", "items")
        try:
            views = jsontext.exact_rows(reply.body, items)
            check_rows(reply, views, self._size)
            rows = [*map(bytes, views)]
            page = _Page(reply, rows, [str(jsontext.decode(row)["id"]) for row in rows])
        except (ValueError, TypeError, KeyError):
            raise answers.rows_misfit(reply, "transactions-items", items) from None
        if not rows and answers.looks_like_an_error(reply.fields()):
            raise answers.misfit(reply, "An empty page looks like an error", {}, "Add --debug to see it.")
        return page

    def _next(self, page: _Page, position: str | None) -> str | None:
        if _CURSOR in self._options:
            cursor = jsontext.pick(page.document, self._options[_CURSOR])
            return None if cursor in (None, "") or answers.flags_more(page.document) is False else str(cursor)
        if not page.ids:
            return None
        return str(int(position or 0) + 1) if self._is_numbered else page.ids[-1]

    @staticmethod
    def _repeats(page: _Page, previous: _Page | None) -> bool:
        """Whether the page has only rows of the previous one, and ends on the same row.

        Repeated rows that end on another row do not count. They mean that the list runs oldest first, so that paging
        has gone backwards and newer rows are still unread.
        """
        if not (previous and page.ids):
            return False
        return page.ids[-1:] == previous.ids[-1:] and {*previous.ids}.issuperset(page.ids)

    def _goes_on(self, first: _Page, previous: _Page | None, last: _Page, seen: answers.Seen) -> bool:
        """Whether the answers show that there is more after the page at which paging has stopped."""
        rows, counted = len(last.rows), answers.counts_more(first.document, seen)
        if counted and self._counts_ignore_the_period(first):
            counted = None
        if not self._repeats(last, previous):
            return answers.ends_too_soon(last.document, not rows, previous and previous.document, counted)
        # Either it is the last page, or the parameter is ignored.
        if rows == seen.rows and answers.may_be_a_first_page(last.document, rows):
            return True
        return rows >= self._size or bool(answers.says_more(last.document, counted))

    @staticmethod
    def _is_doubtful(first: _Page, seen: answers.Seen) -> bool:
        """Whether the list may have ended after one page only because WaaS did not understand the paging parameter.
        Even a total is no proof, since it may count that page alone."""
        document, rows = first.document, len(first.rows)
        may_go_on = answers.looks_full(document, rows) or answers.may_be_a_first_page(document, rows)
        return seen.rows == rows and may_go_on

    def _counts_ignore_the_period(self, first: _Page) -> bool:
        """Whether WaaS is seen to apply `createdFrom` to the rows and not to their count. It then counts more than it
        sends even for tomorrow, or for this second if it refuses a future date."""
        for ahead in (_DAY, 0) if self._since else ():
            with suppress(Error):
                late = self._get({"createdFrom": rfc3339(int(clock.now()) + ahead)})
                rows_heed_it = not late.ids or late.ids != first.ids
                return rows_heed_it and bool(answers.counts_more(late.document, answers.Seen().and_page(late.rows)))
        return False

    def _settings_that_work(self, first: _Page) -> dict[str, str]:
        """Asks for the second page in each usual way, so that the hint is known to work."""
        with suppress(Error):
            first = self._get({}) if self._is_numbered else first
        for param, value, settings in _ways_to_page(first.document, first.ids[-1:], self._param):
            with suppress(Error):
                if (ids := self._get({param: value}).ids) and {*first.ids}.isdisjoint(ids):
                    outdated = {name: "" for name in (_CURSOR, _FIRST_PAGE) if name in self._options}
                    fitting = outdated | settings | {_PARAM: param}
                    return {} if all(self._options.get(name, "") == fitting[name] for name in fitting) else fitting
        return {}


def _ways_to_page(document: Any, last_ids: list[str], param: str) -> Iterator[tuple[str, str, dict[str, str]]]:
    """A query parameter, its value for the second page, and the settings that it implies."""
    for path, cursor in [*answers.cursors(document).items()][:2]:
        name = path.rpartition(".")[2]
        bare = re.sub(r"^(?:next|end)_?(.)", lambda found: found[1].lower(), name)
        for guess in dict.fromkeys((bare, "cursor", name, "after", param)):
            yield guess, cursor, {_CURSOR: path}
    for guess in ("page", "pageNo", "pageNum", "current"):
        yield from ((guess, str(first + 1), {_FIRST_PAGE: str(first)}) for first in (0, 1))
    yield from ((guess, last_id, {}) for last_id in last_ids for guess in ("before", "after", "starting_after"))
