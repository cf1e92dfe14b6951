"""`smoke` against a provider. It only reads, unless a test event is asked for."""

from collections.abc import Iterator

from wsctl.check_rows import Check
from wsctl.checks import chain
from wsctl.checks.account import AccountChecks
from wsctl.checks.machine import machine
from wsctl.checks.report import attempt
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.signing import Trust

_WARNINGS_SHOWN = ("endpoints", "webhook key", "dead deliveries", "failing deliveries")


def smoke(profile: Profile, api: Api, trust: Trust, since: float, test_timeout: float | None) -> Iterator[Check]:
    yield api.probe()
    account = AccountChecks(profile, api, trust, since)
    # A waking network, or an account with no subscription yet, is normal in CI. Only `status` warns of those.
    yield from (check for check in account.run() if check.status != "warn" or check.check in _WARNINGS_SHOWN)
    yield account.clock()
    yield from machine(profile)
    yield from chain.chains(profile)
    if test_timeout is not None:
        yield from attempt("test event", lambda: account.test_events(test_timeout))
