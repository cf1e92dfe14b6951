"""The on-call screen."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from wsctl.checks import account, chain, inbox
from wsctl.checks.report import attempt
from wsctl.inbox.repository import events, nodes
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.records import Check

_BARS = "▁▂▃▄▅▆▇█"


def at_provider(profile: Profile, api: Api, since: float) -> Iterator[Check]:
    """The requests go out side by side. They are few: about five for an account in good health."""
    trust, unfinished = profile.trust(), profile.journal.unfinished()  # the threads must not use the store

    def endpoints() -> Iterator[Check]:
        if profile.provider.lacking("webhooks"):
            yield api.probe()
        else:
            found = list(api.endpoints())
            yield account.endpoints(profile, found, unfinished)
            yield account.webhook_key(profile, api, trust, found)

    asks: dict[str, Callable[[], Iterable[Check]]] = {
        "endpoints": endpoints,
        "dead deliveries": lambda: account.deliveries(profile, api, "dead", since),
        "failing deliveries": lambda: account.deliveries(profile, api, "failing", None),
        "networks": api.health,
    }
    with ThreadPoolExecutor(len(asks)) as pool:
        for checks in pool.map(attempt, asks, asks.values()):
            yield from checks
    if (clock := account.clock(api)).status in ("warn", "fail"):
        yield clock


def at_home(profile: Profile, since: float) -> Iterator[Check]:
    yield from inbox.recency(profile)
    if events.last_received_at(profile.db):
        yield from (
            _chart(profile),
            inbox.holds(profile),
            inbox.quarantine(profile),
            inbox.stuck(profile, 3600),
        )
    if nodes.names(profile.db):
        yield from chain.chains(profile)
        yield from chain.unchecked_deposits(profile, since)
    yield from inbox.forwards(profile)
    yield from inbox.not_forwarded(profile, since)
    yield from inbox.expiring_keys(profile)
    yield from inbox.unfinished(profile)


def _chart(profile: Profile) -> Check:
    now = time.time()
    counts = events.counts_between(profile.db, [now - 120 * steps for steps in range(30, -1, -1)])
    bars = "".join(_BARS[(count * len(_BARS) - 1) // max(counts)] if count else "·" for count in counts)
    return Check("intake", "pass", f"{bars} {sum(counts)} in 1h")
