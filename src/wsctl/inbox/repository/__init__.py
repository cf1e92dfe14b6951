"""All of the inbox's SQL, each statement under a name. Writes belong to the caller's transaction.

Two tricks steer the query planner:
- Index hiding. `column + 0` and `column || ''` stop it from using that column's index, where another plan is better.
- Partial index. It uses one only if the query repeats the index's condition, so some conditions look redundant.
"""

from zlib import crc32

from wsctl.addresses import fragment_patterns, is_fragment

GENERATION = 1024
"""The indexes by address, reference and stream start with `seq / 1024`, called the row's generation. New rows then
touch a few pages however large the store is, where random keys would touch a page each. In return, a search must look
in the index once for each generation."""


def index_key(text: str) -> int:
    """A small number to index a hash or an address by, so that a commit rewrites far fewer index pages.
    A collision only brings an extra row, so callers still compare the text."""
    return crc32(text.encode()) >> 1


def having_fragment(column: str, fragment: str) -> tuple[str, object]:
    """A condition for `where`. The patterns are letters, digits and %, so they can stand in the statement."""
    assert is_fragment(fragment)
    return f"({' OR '.join(f'lower({column}) LIKE {pattern!r}' for pattern in fragment_patterns(fragment))})", True


def order_by(first: str, newest_first: bool, selective: bool) -> str:
    """`selective` means that another index finds the few rows, so the index on `first` is hidden."""
    direction = " DESC" if newest_first else ""
    return f"ORDER BY {first}{' + 0' if selective else ''}{direction}, seq{direction}"
