"""Did we miss money? What a provider cannot tell us is reported as not checked, never as clean."""

import shlex
from collections.abc import Iterator

from wsctl.addresses import plain
from wsctl.chains.gaps import unscanned
from wsctl.check_rows import Check, findings
from wsctl.checks import chain, coverage, holds, inbox
from wsctl.checks.report import attempt, not_checked
from wsctl.checks.undelivered import compared_with_inbox
from wsctl.errors import Error
from wsctl.inbox.repository import transfers
from wsctl.ingest.reconciling import Reconciled
from wsctl.ingest.review import Review
from wsctl.manage.deliveries import died_since
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.capabilities import CoverageApi, DeliveriesApi


def rows(
    profile: Profile, api: Api, done: Reconciled, since: float | None, stuck_after: float, own_receiver: bool
) -> Iterator[Check]:
    """`own_receiver` means that webhooks go to the operator's own server and not to `listen`. Every event then reaches
    the inbox by sync, so those do not count as missed webhooks."""
    yield from _synced(api, done, own_receiver)
    yield from attempt("dead deliveries", lambda: _dead(profile, api.require(DeliveriesApi), since))
    yield inbox.stuck(profile, stuck_after)
    yield from holds.holds(profile)
    yield from holds.disputes(profile)
    yield from chain.proof(profile)
    yield inbox.quarantine(profile)
    yield from inbox.uncredited(profile, since)
    yield from inbox.not_forwarded(profile, since)
    yield inbox.accepted_gaps(profile, since)
    yield from inbox.alarms(profile)
    yield from coverage.uncovered_blocks(profile, since)
    yield from coverage.skipped_blocks(profile, since)
    yield from coverage.balance_changes(profile, since)
    yield from chain.chains(profile)
    yield from chain.trusted_deposits(profile, since)
    if isinstance(api, CoverageApi):
        yield from attempt("collection gaps", lambda: api.coverage(since, lambda gap: not unscanned(profile, [gap])))
    yield from attempt("token contracts", lambda: _contracts(profile, api))
    for name, reason in profile.provider.unchecked.items():
        yield Check(name, "skip", f"Not checked. {reason}")


def _synced(api: Api, done: Reconciled, own_receiver: bool) -> Iterator[Check]:
    if isinstance(result := done.synced, Error):
        yield not_checked("sync", result)
        return
    if api.feed_note:  # Such a sync may have made no request, and so would not prove the credentials.
        yield from attempt("credentials", lambda: [api.probe()])
    if isinstance(done.reviewed, Error):
        yield not_checked("not at provider", done.reviewed)
    elif done.reviewed:
        yield from _reviewed(api, done.reviewed, own_receiver)
    if own_receiver:
        yield Check("sync", "pass", f"Read {result.read} events from the provider.")
    elif not (recovered := done.recovered) and api.feed_note:
        detail = f"Not checked beyond {result.read} pending transfers, which are unchanged."
        yield Check("missed webhooks", "skip", detail)
    else:
        fix = "wsctl events list --source sync --since 1h"
        yield findings("missed webhooks", recovered, "warn", "Recovered by this sync", "Sync found nothing new.", fix)
    if unknown := result.unknown_to_provider:
        yield findings("refresh", unknown, "warn", "Transfers in the inbox that the provider does not know", "")


def _reviewed(api: Api, found: Review, own_receiver: bool) -> Iterator[Check]:
    name = "not at provider"
    if found.is_other_account:
        problem = "The provider knows none of the deposits, so none was held"
        yield findings(name, found.absent, "fail", problem, "", "Check that the API key is this account's.")
    elif found.absent or not found.out_of_reach:
        problem = "Deposits that the provider lacks, held or in dispute since they may be forged"
        clean = "The provider has a record of every pushed deposit that nobody has ruled on."
        fix = f"wsctl transfers reject {shlex.quote(found.absent[0])} --reason forged" if found.absent else None
        yield findings(name, found.absent, "fail", problem, clean, fix)
    else:
        problem = "Deposits too old for the provider's records. It has all the others"
        yield findings(name, found.out_of_reach, "skip", problem, "")
    if api.webhook_only_types:
        lost = [delivery.id for delivery in found.lost]
        problem = f"Deliveries of {' or '.join(api.webhook_only_types)} whose money is missing from the inbox"
        fix = f"wsctl deliveries retry {shlex.join(lost[:20])} --wait"
        yield findings("delivered, not in inbox", lost, "warn" if own_receiver else "fail", problem, "None.", fix)


def _dead(profile: Profile, api: DeliveriesApi, since: float | None) -> Iterator[Check]:
    absent, covered = list[str](), list[str]()
    for delivery, is_absent in compared_with_inbox(profile.db, api, died_since(api, since)):
        (absent if is_absent else covered).append(delivery.id)
    fix = "wsctl deliveries retry --status dead --wait"
    yield findings("dead, not in inbox", absent, "fail", "The inbox has no event for these deliveries", "None.", fix)
    found = "The inbox has these events. Retry them only if they were meant for a receiver of your own"
    yield findings("dead, in inbox", covered, "warn", found, "None.", fix)


def _contracts(profile: Profile, api: Api) -> Iterator[Check]:
    name = "token contracts"
    if not isinstance(api, CoverageApi):
        yield Check(name, "skip", f"Not checked. {profile.provider.title} publishes no list of contracts.")
        return
    registered, seen = api.contracts(), transfers.contracts(profile.db)
    wrong = [
        f"{count} on {network} in {contract}"
        for network, contract, count in seen
        if network in registered and plain(registered[network]) != plain(contract)
    ]
    problem = "Transfers that are not in the network's registered contract"
    clean = "Every transfer is in its network's registered token."
    yield findings(name, wrong, "fail", problem, clean, "Do not credit them. Ask the provider.")
    if others := sorted({network for network, _, _ in seen} - {*registered}):
        yield Check(f"{name} elsewhere", "skip", f"Not checked. No contract is listed for {', '.join(others)}.")
