"""`wsctl status`: which checks it runs, at the provider and on the profile's own store."""

from collections.abc import Callable, Iterator

from wsctl.check_rows import Check
from wsctl.checks import chain, coverage, holds, inbox, machine, ready
from wsctl.checks.account import AccountChecks
from wsctl.checks.report import attempt
from wsctl.errors import Error
from wsctl.inbox.repository import events, nodes, policy, transfers
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.capabilities import EndpointsApi


def status(profile: Profile, api_of: Callable[[Profile], Api], since: float, asks_if_ready: bool) -> Iterator[Check]:
    yield from machine.undecided(profile)  # This comes first, so that every other row sees the latest webhook.
    try:
        profile.require(profile.provider.needs_to_manage)
        yield from _provider_checks(profile, api_of(profile), since, asks_if_ready)
    except Error:
        # The inbox is worth seeing even if the provider cannot be asked.
        yield from _local_checks(profile, since, asks_if_ready)
        raise
    yield from _local_checks(profile, since, asks_if_ready)


def _provider_checks(profile: Profile, api: Api, since: float, asks_if_ready: bool) -> Iterator[Check]:
    if not isinstance(api, EndpointsApi):  # Otherwise, listing the endpoints proves the credentials.
        yield from attempt("credentials", lambda: [api.probe()])
    account = AccountChecks(profile, api, profile.trust(), since)
    for row in account.run():
        is_deaf = row.check == "endpoints" and account.every_filter_misses_money
        if asks_if_ready and row.status == "warn" and (is_deaf or row.check == "failing deliveries"):
            row.status = "fail"  # the next deposit's webhook would not arrive either
        yield row
    if (clock := account.clock()).status in ("warn", "fail"):
        yield clock


def _local_checks(profile: Profile, since: float, asks_if_ready: bool) -> Iterator[Check]:
    if takes_money := asks_if_ready or policy.load(profile.db).forward_since is not None:
        yield from ready.steps(profile, asks_if_ready)
    yield from machine.machine(profile, must_listen=takes_money)
    yield from inbox.recency(profile)
    if events.last_seq(profile.db) or transfers.count(profile.db):
        yield from (*holds.holds(profile), *holds.disputes(profile))
        yield from chain.proof(profile)
        yield from (inbox.quarantine(profile), inbox.stuck(profile, 3600))
        yield from inbox.alarms(profile)
    yield from coverage.uncovered_blocks(profile, since)
    yield from coverage.skipped_blocks(profile, since)
    yield from coverage.balance_changes(profile, since)
    if nodes.names(profile.db):
        yield from chain.chains(profile)
        yield from chain.trusted_deposits(profile, since)
    yield from inbox.forwards(profile)
    yield from inbox.not_forwarded(profile, since)
    yield from inbox.restored(profile)
    yield from inbox.expiring_keys(profile)
    yield from inbox.unfinished(profile)
