"""`smoke` against a provider. It only reads, unless a test event is asked for."""

from collections.abc import Iterator

from wsctl.checks import chain
from wsctl.checks.account import AccountChecks
from wsctl.checks.machine import machine
from wsctl.checks.report import attempt
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.records import Check
from wsctl.providers.signing import Trust

_OF_THE_ACCOUNT = ("endpoints", "webhook key", "dead deliveries", "failing deliveries")


def smoke(profile: Profile, api: Api, trust: Trust, since: float, test_timeout: float | None) -> Iterator[Check]:
    yield api.probe()
    account = AccountChecks(profile, api, trust, since)
    # A network that is waking, or an account with no subscription yet, is normal in CI. `status` warns of those.
    yield from (check for check in account.run() if check.status != "warn" or check.check in _OF_THE_ACCOUNT)
    yield account.clock()
    yield from machine(profile)
    yield from chain.chains(profile)
    if test_timeout is not None:
        yield from attempt("test event", lambda: account.test_events(test_timeout))
