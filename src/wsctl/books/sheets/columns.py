"""Which of a sheet's headings is which column."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from wsctl.times import ZONE_OFFSET

_split_unit = re.compile(rf"(.*?)[\s_(\[]*(usd[tc]|(?:utc|gmt) ?(?:{ZONE_OFFSET})?|北京时间)[)\]]*").fullmatch


class Column:
    """The headings by which a column is recognised.

    Each of `choices` is a space-separated list of equally good headings, and the first list that the sheet has a
    heading from is used. With `any_filled` every list is used, and a row's value is the first of those cells that is
    not empty. With `is_id`, a cell that a spreadsheet has mangled, such as 1.23E+17, makes the row bad.
    """

    def __init__(self, *choices: str, is_id: bool = False, any_filled: bool = False) -> None:
        self.choices = [{*map(normalised, headings.split())} for headings in choices]
        self.is_id, self.any_filled = is_id, any_filled


class Placement(NamedTuple):
    places: dict[str, list[int]]
    """For each column, the positions of its headings."""
    rivals: dict[str, list[int]]
    """The columns that several headings fit equally well."""


def normalised(text: str) -> str:
    return re.sub(r"[\W_]", "", normalize("NFKC", text).lower())


@lru_cache(maxsize=1024)
def name_and_unit(heading: str) -> tuple[str, str | None]:
    """A heading may end in a token or a time zone, as in `Amount (USDT)` and `Created (UTC+8)`."""
    if len(heading) > 100:
        return "", None
    found = _split_unit(normalize("NFKC", heading).lower())
    return (normalised(found[1]), found[2]) if found and found[1] else (normalised(heading), None)


def place(headings: Sequence[str], columns: Mapping[str, Column], given: Mapping[str, str]) -> Placement:
    """`given` has the user's own heading for some columns. An empty one leaves that column out."""
    found = Placement({}, {})

    def note(name: str, places: list[int]) -> None:
        if places:
            found.places.setdefault(name, []).extend(places)
        if len(places) > 1:
            found.rivals[name] = places

    for name, heading in given.items():
        if heading:
            exact = [at for at, text in enumerate(headings) if text == heading]
            note(name, exact or [at for at, text in enumerate(headings) if normalised(text) == normalised(heading)])
    taken = {at for places in found.places.values() for at in places}
    free = [(at, name_and_unit(text)[0]) for at, text in enumerate(headings) if text and at not in taken]
    for name, column in columns.items():
        for choice in column.choices if name not in given else ():
            if column.any_filled or name not in found.places:
                note(name, [at for at, word in free if word in choice])
    return found
