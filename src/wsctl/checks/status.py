"""The on-call screen."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from wsctl.checks import account, chain, coverage, inbox
from wsctl.checks.machine import machine
from wsctl.checks.report import attempt
from wsctl.inbox.repository import events, nodes
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.records import Check


def at_provider(profile: Profile, api: Api, since: float) -> Iterator[Check]:
    """The requests go out side by side. They are few: about five for an account in good health."""
    trust, unfinished = profile.trust(), profile.journal.unfinished()  # the threads must not use the store

    def endpoints() -> Iterator[Check]:
        if profile.provider.lacking("webhooks"):
            yield api.probe()
        else:
            found = list(api.endpoints())
            yield account.endpoints(profile, api, found, unfinished)
            yield account.webhook_key(profile, api, trust, found)

    asks: dict[str, Callable[[], Iterable[Check]]] = {
        "endpoints": endpoints,
        "dead deliveries": lambda: account.deliveries(profile, api, "dead", since),
        "failing deliveries": lambda: account.deliveries(profile, api, "failing", None),
        "networks": api.health,
    }
    with ThreadPoolExecutor(len(asks)) as pool:
        yield from account.with_refused_keys(profile, [c for cs in pool.map(attempt, asks, asks.values()) for c in cs])
    if (clock := account.clock(api)).status in ("warn", "fail"):
        yield clock


def at_home(profile: Profile, since: float) -> Iterator[Check]:
    yield from machine(profile)
    yield from inbox.recency(profile)
    if events.last_seq(profile.db):
        yield from (inbox.holds(profile), inbox.quarantine(profile), inbox.stuck(profile, 3600))
        yield from inbox.alarms(profile)
    yield from coverage.uncovered_blocks(profile, since)
    yield from coverage.balance_changes(profile, since)
    if nodes.names(profile.db):
        yield from chain.chains(profile)
        yield from chain.unchecked_deposits(profile, since)
    yield from inbox.forwards(profile)
    yield from inbox.not_forwarded(profile, since)
    yield from inbox.expiring_keys(profile)
    yield from inbox.unfinished(profile)
