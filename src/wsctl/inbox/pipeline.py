"""Storing one batch in a second process, while the command prepares the next."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from wsctl.inbox.model import Inbox, KeylessInbox
from wsctl.providers import PROVIDERS
from wsctl.store.database import Database

B = TypeVar("B")
T = TypeVar("T")


def stored_in_turn(inbox: Inbox, store: Callable[[Inbox, B], T], batches: Iterable[B], is_large: bool) -> Iterator[T]:
    """Yields the result of `store` for each batch, once that is committed. A second process is used only for a large
    job on a stored profile, since starting one takes time."""
    if not is_large or inbox.name is None:
        yield from (store(inbox, batch) for batch in batches)
        return
    import asyncio

    from wsctl.store.writer import Writer

    with asyncio.Runner() as runner:
        writer, names = Writer(inbox.db), (inbox.provider.name, inbox.name)
        under_way: deque[asyncio.Future[T]] = deque()
        try:
            runner.run(writer.start(_prepare, store)).cancel()  # Its failure would show in the first batch too.
            for batch in batches:
                under_way.append(runner.run(writer.start(_store, store, batch, *names)))
                if len(under_way) > 1:
                    yield runner.get_loop().run_until_complete(under_way.popleft())
            yield from map(runner.get_loop().run_until_complete, under_way)
        finally:
            for result in under_way:
                result.exception() if result.done() else result.cancel()  # or asyncio would complain of it at exit
            runner.run(writer.close())


def _prepare(db: Database, store: object) -> None:
    """Receiving `store` makes the process import it, while the first batch is still being prepared."""
    db.expect_bulk()


def _store(db: Database, store: Callable[..., Any], batch: object, provider: str, profile: str) -> Any:
    return store(KeylessInbox(db, PROVIDERS[provider], profile), batch)
