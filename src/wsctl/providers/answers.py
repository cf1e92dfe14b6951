"""Answers whose shape a provider does not document: what they hold, and the settings that would fit them."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sized
from typing import Any, NamedTuple

from wsctl.errors import Error, ProviderError, RequestNotRead
from wsctl.wire.http import Reply

_DEPTH, _FIELDS_SHOWN = 4, 40
_is_flag = re.compile(r"(?i)(has_?)?(more|next)(_?pages?)?").fullmatch
_is_last_flag = re.compile(r"(?i)(is_?)?last(_?page)?").fullmatch
_is_page_size = re.compile(r"(?i)(page_?)?size|limit|per_?page").fullmatch
_is_total = re.compile(r"(?i)total(_?(count|elements|items|records|rows|size))?").fullmatch
_is_page_count = re.compile(r"(?i)pages|(total|num)_?pages?|page_?(count|total)|last_?page").fullmatch
_is_cursor = re.compile(
    r"(?i)next(_?(page_?)?(cursor|token|key|id))?|(end_?)?cursor|(page|continuation)_?token"
).fullmatch


def shape(value: object, depth: int = _DEPTH) -> str:
    """The names and kinds in an answer, without its values, which may be secret."""
    if isinstance(value, list):
        return f"[{shape(value[0], depth)}, …]" if value else "[]"
    if not isinstance(value, dict):
        return {str: "text", bool: "flag", type(None): "null"}.get(type(value), "number")
    fields = [
        f"{name:.40}: {shape(inner, depth - 1)}" for name, inner in [*value.items()][: _FIELDS_SHOWN * bool(depth)]
    ]
    return "{" + ", ".join(fields + ["…"] * (len(fields) < len(value))) + "}"


def paths_to(document: Any, fits: Callable[[Any], object]) -> list[str]:
    """The dotted paths of the values that fit, nearest first."""
    return [path for path, value in _fields(document) if fits(value)]


def set_command(settings: Mapping[str, str]) -> str:
    return f"`wsctl profile set {shlex.join(f'{name}={value}' for name, value in settings.items())}`"


def misfit(reply: Reply, problem: str, settings: Mapping[str, str], otherwise: str) -> Error:
    """The error for an answer whose shape is not what the profile's settings describe.

    Its hint is the command that sets `settings`, or the text `otherwise` if `settings` is empty. It does not count as a
    refusal by the provider, so no caller may conclude from it that a record does not exist.
    """
    hint = f"To read answers of this shape: {set_command(settings)}" if settings else otherwise
    message = f"{problem}. The answer's shape is {shape(reply.json()):.2000}."
    return RequestNotRead(message, hint, code="unexpected_answer", request_id=reply.request_id)


def rows_misfit(reply: Reply, setting: str, path: str) -> Error:
    found = paths_to(reply.json(), lambda rows: isinstance(rows, list) and all(isinstance(row, dict) for row in rows))
    fitting = {setting: found[0]} if len(found) == 1 and found != [path] else {}
    return misfit(reply, f"The answer has no list of records at {path}", fitting, f"Give its path as {setting}.")


def cursors(document: Any) -> dict[str, str]:
    """The fields that look like the cursor of a next page, by path."""
    return {
        path: str(value)
        for path, value in _fields(document)
        if type(value) in (str, int) and value and _is_cursor(path.rpartition(".")[2])
    }


class Seen(NamedTuple):
    """How much of a list has been read. Empty pages are not counted."""

    rows: int = 0
    pages: int = 0

    def and_page(self, rows: Sized) -> "Seen":
        return Seen(self.rows + len(rows), self.pages + bool(rows))


def flags_more(document: Any) -> bool | None:
    """Whether a flag such as `hasMore` or `last` says that a list goes on. None if the answer has none."""
    named = _named(document)
    said = [value for name, value in named if type(value) is bool and _is_flag(name)]
    said += [not value for name, value in named if type(value) is bool and _is_last_flag(name)]
    return any(said) if said else None


def counts_more(first: Any, seen: Seen) -> bool | None:
    """Whether a list's first answer counts more rows or pages than were seen. None if it has no count.

    A later answer would also count what has arrived meanwhile. A count below what was seen shows nothing, since a
    provider that does not count may answer 0.
    """
    counts = [(name, int(value)) for name, value in _named(first) if re.fullmatch(r"\d{1,18}", str(value))]
    said = [count > seen.rows for name, count in counts if _is_total(name) and count >= seen.rows]
    pages = (count for name, count in counts if _is_page_count(name) and count >= seen.pages)
    said += [count > max(1, seen.pages) for count in pages]  # An empty list may be said to have one page.
    return any(said) if said else None


def says_more(document: Any, counted: bool | None) -> bool | None:
    """The verdict of this answer's flags and of `counts_more` together. None if neither has one."""
    return counted if (flagged := flags_more(document)) is None else flagged or bool(counted)


def ends_too_soon(last: Any, is_empty: bool, earlier: Any, counted: bool | None) -> bool:
    """Whether anything says that a list goes on, although its `last` answer leads to no next page."""
    said = says_more(last, counted)
    if is_empty:  # Unless it has a flag of its own, what the page before it promised still stands.
        return bool(said or (flags_more(last) is None and flags_more(earlier)))
    return bool(cursors(last)) if said is None else said  # The settings may name the wrong cursor.


def looks_successful(fields: Mapping[str, Any]) -> bool:
    """Whether an envelope's message, or else its other fields, speak of success. Its code is not looked at."""
    if message := fields.get("msg") or fields.get("message"):
        return bool(re.fullmatch(r"(?i)(ok|success(ful)?|succeeded|\w{0,4}成功)\W?", str(message).strip()))
    return fields.get("success") is True or bool(fields.get("data"))


def looks_like_an_error(fields: Mapping[str, Any]) -> bool:
    has_usual_code = re.fullmatch(r"(?i)none|0+|200|ok|success", str(fields.get("code")))
    return fields.get("success") is False or not (has_usual_code or looks_successful(fields))


def may_be_a_first_page(document: Any, rows: int) -> bool:
    """Whether anything suggests more than these rows: a flag, a count, a cursor, or a page that looks full."""
    if (said := says_more(document, counts_more(document, Seen(rows, 1)))) is not None:
        return said
    has_higher_count = any(name == "count" and type(value) is int and value > rows for name, value in _named(document))
    return has_higher_count or bool(cursors(document)) or looks_full(document, rows)


def looks_full(document: Any, rows: int) -> bool:
    """Whether the number of rows is the answer's own page size, or a usual one."""
    is_own_size = any(_is_page_size(name) and value == rows for name, value in _named(document))
    return is_own_size or rows in (10, 20, 25, 30) or rows % 50 == 0


def incomplete_list(reply: Reply, what: str, settings: Mapping[str, str], otherwise: str) -> Error:
    error = misfit(reply, f"There seem to be more {what}, and the settings do not reach them", settings, otherwise)
    return ProviderError(error.message, error.hint, code="paging_stalled", request_id=reply.request_id)


def _named(document: Any) -> list[tuple[str, Any]]:
    """The texts, numbers and flags outside the lists, each with its own name."""
    return [(path.rpartition(".")[2], value) for path, value in _fields(document) if isinstance(value, str | int)]


def _fields(document: Any) -> Iterator[tuple[str, Any]]:
    """Every value outside the lists, level by level, with its dotted path."""
    level = [("", document)]
    for _ in range(_DEPTH + 1):
        yield from ((path[1:] or ".", value) for path, value in level)
        objects = ((path, value) for path, value in level if isinstance(value, dict))
        level = [
            (f"{path}.{name}", inner) for path, value in objects for name, inner in value.items() if "." not in name
        ]
