"""Sending a write so that neither a lost answer nor a crash does it twice."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from wsctl import clock
from wsctl.errors import Error, OutcomeUnknown, StoreUnavailable
from wsctl.profile.journal import JournalEntry
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.events import fingerprint

T = TypeVar("T")


def within_idempotency_window(entry: JournalEntry, api: Api) -> bool:
    """Whether the provider would still answer the entry's idempotency key with the first result."""
    return clock.now() - entry.started_at < api.idempotency_window - 60


def took_no_effect(error: Error, resumed: bool) -> bool:
    """Whether the write has certainly not happened, so that its journal entry can be dropped.

    That is so if the provider refused the request itself. After other errors it is so only on a first run whose outcome
    is known: if the run is `resumed`, the interrupted one may have got through.
    """
    return error.final or not (resumed or isinstance(error, OutcomeUnknown | StoreUnavailable))


@contextmanager
def journalled(profile: Profile, name: str, resumed: bool) -> Iterator[None]:
    """Ends the entry when the block succeeds, or fails in a way that leaves nothing to finish."""
    try:
        yield
    except Error as error:
        if took_no_effect(error, resumed):
            profile.journal.end(name)
        raise
    profile.journal.end(name)


def write(
    profile: Profile, api: Api, command: str, request: object, send: Callable[[str], T], *, sets_state: bool = False
) -> T:
    """Call `send` with an idempotency key that is stored first, and reused until the outcome is known.

    A reused idempotency key gets the first answer again, even if the resource has changed since.
    So a request that only `sets_state` is then sent once more under a new one.
    """
    if not api.idempotency_window:
        return send("")
    name = _entry_name(request)
    entry, resumed = profile.journal.begin(name, profile.command(command), {"request": request})
    if resumed and not within_idempotency_window(entry, api):
        profile.journal.end(name)
        return write(profile, api, command, request, send)
    with journalled(profile, name, resumed):
        result = send(entry.key)
    return write(profile, api, command, request, send) if resumed and sets_state else result


def abandon(profile: Profile, request: object) -> None:
    """Forget an interrupted write that a later one has superseded."""
    profile.journal.end(_entry_name(request))


def _entry_name(request: object) -> str:
    return f"write/{fingerprint(request)}"
