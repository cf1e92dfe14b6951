"""`smoke` against a provider. It only reads, unless a test event is asked for."""

from collections.abc import Iterator

from wsctl.checks import account, chain
from wsctl.checks.report import attempt
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.records import Check
from wsctl.providers.signing import Trust


def smoke(profile: Profile, api: Api, trust: Trust, since: float, test_timeout: float | None) -> Iterator[Check]:
    yield api.probe()
    elsewhere = profile.provider.lacking("webhooks")
    found = [] if elsewhere else list(api.endpoints())
    yield (
        Check("endpoints", "skip", f"Not checked. {elsewhere}")
        if elsewhere
        else account.endpoints(profile, found, profile.journal.unfinished())
    )
    yield from attempt("webhook key", lambda: [account.webhook_key(profile, api, trust, found)])
    yield account.clock(api)
    yield from attempt("dead deliveries", lambda: account.deliveries(profile, api, "dead", since))
    yield from attempt("failing deliveries", lambda: account.deliveries(profile, api, "failing", None))
    yield from chain.chains(profile)
    if test_timeout is not None:
        yield from attempt("test event", lambda: account.test_events(profile, api, found, test_timeout))
