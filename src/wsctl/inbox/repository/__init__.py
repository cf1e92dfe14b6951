"""All of the inbox's SQL, each statement under a name. Writes belong to the caller's transaction."""

from zlib import crc32


def index_key(text: str) -> int:
    """A small number to index a hash or an address by. Its index has far fewer pages to rewrite than one of the text.

    A collision only brings an extra row, so callers still compare the text.
    """
    return crc32(text.encode()) >> 1


def order_by(first: str, newest_first: bool, selective: bool) -> str:
    """`+ 0` keeps the planner from walking the time index when another index finds the few rows."""
    direction = " DESC" if newest_first else ""
    return f"ORDER BY {first}{' + 0' * selective}{direction}, seq{direction}"
