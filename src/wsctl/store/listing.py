"""Reading many rows for a consumer that may pause for a long time, such as a pager."""

from array import array
from collections.abc import Iterator, Sequence

from wsctl.batches import batched
from wsctl.store.database import Database, Row

_FIRST = 1000
_PAGE = 200


def listing(
    db: Database, table: str, columns: str, clause: str, params: Sequence[object], order: str = "ORDER BY seq"
) -> Iterator[Row]:
    """Finds the matching rows first, then reads them a page at a time. `clause` comes from `where`.

    No read stays open between pages, since SQLite's log can only grow while one is open.
    """
    matching = f"SELECT seq FROM {table} {clause} {order}"
    # The CASE keeps the planner from taking any index but the primary key.
    still_matches = f"CASE WHEN {clause.removeprefix('WHERE ')} THEN 1 END = 1"
    page = f"SELECT seq, {columns} FROM {table} WHERE seq IN ? AND {still_matches}"

    def rows(seqs: Sequence[int]) -> Iterator[Row]:
        for some in batched(seqs, _PAGE):
            found = {row[0]: row[1:] for row in db.query(page, [*some], *params)}
            yield from (found[seq] for seq in some if seq in found)

    newest = db.value(f"SELECT max(seq) FROM {table}") or 0  # newer rows are left out, since they would be out of order
    first = db.column(f"{matching} LIMIT {_FIRST}", *params)  # most callers want no more
    yield from rows(first)
    if len(first) == _FIRST:
        given = set(first)
        rest = (seq for (seq,) in db.stream(matching, *params) if seq <= newest and seq not in given)
        yield from rows(array("q", rest))
