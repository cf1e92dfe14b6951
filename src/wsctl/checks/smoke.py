"""`smoke` against a provider. It only reads, unless a test event is asked for."""

from collections.abc import Iterator

from wsctl.checks import account, chain
from wsctl.checks.machine import machine
from wsctl.checks.report import attempt
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.records import Check
from wsctl.providers.signing import Trust


def smoke(profile: Profile, api: Api, trust: Trust, since: float, test_timeout: float | None) -> Iterator[Check]:
    yield api.probe()
    elsewhere = profile.provider.lacking("webhooks")
    found = [] if elsewhere else list(api.endpoints())
    if elsewhere:
        yield Check("endpoints", "skip", f"Not checked. {elsewhere}")
    else:
        yield account.endpoints(profile, api, found, profile.journal.unfinished())
    checks = [
        *attempt("webhook key", lambda: [account.webhook_key(profile, api, trust, found)]),
        account.clock(api),
        *attempt("dead deliveries", lambda: account.deliveries(profile, api, "dead", since)),
        *attempt("failing deliveries", lambda: account.deliveries(profile, api, "failing", None)),
    ]
    yield from account.with_refused_keys(profile, checks)
    # A network that is waking, or an account with no subscription yet, is normal in CI. `status` warns of those.
    yield from (check for check in attempt("networks", api.health) if check.status != "warn")
    yield from machine(profile)
    yield from chain.chains(profile)
    if test_timeout is not None and not elsewhere:
        yield from attempt("test event", lambda: account.test_events(profile, api, found, test_timeout))
