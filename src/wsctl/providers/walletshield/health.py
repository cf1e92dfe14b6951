"""What the networks' own reports mean for this account's subscriptions."""

from collections.abc import Callable, Collection, Iterable, Iterator
from math import inf

from wsctl.check_rows import Check
from wsctl.providers.events import storable_number
from wsctl.providers.records import CoverageGap, Watch
from wsctl.providers.walletshield.records import NetworkState, Subscription
from wsctl.times import span

STALLED_AFTER = 30 * 60
"""Seconds since the last processed block. Ethereum alone takes about 15 minutes to finalize one."""


def collection(networks: list[NetworkState], subscriptions: list[Subscription]) -> Iterator[Check]:
    """A row for each network that a subscription depends on."""
    by_name = {network.network: network for network in networks}
    live = [watch for watch in subscriptions if watch.status != "stopped"]
    if not live:
        fix = "wsctl walletshield subscriptions create --endpoint ID --network N --address A"
        yield Check("subscriptions", "warn", "No address is being watched.", fix)
    for name in sorted({watch.network for watch in live}):
        yield _collection_on(name, by_name.get(name), [watch for watch in live if watch.network == name])


def _collection_on(name: str, network: NetworkState | None, watches: list[Subscription]) -> Check:
    fix = "wsctl walletshield networks"
    if network is None:
        return Check(name, "fail", "This network has subscriptions, but the API key has lost access to it.", fix)
    covering = sum(watch.covering for watch in watches)
    detail = f"{network.health}, {covering} of {len(watches)} subscriptions active"
    if network.lag_blocks is not None:
        detail += f", {network.lag_blocks} blocks behind"
    if network.lag_seconds is not None:
        detail += f", last block {span(network.lag_seconds)} ago"
    if network.error:
        detail += f", {network.error}"
    stalled = covering and (network.health == "idle" or (network.lag_seconds or 0) > STALLED_AFTER)
    if stalled or network.health == "unavailable":
        return Check(name, "fail", f"Collection has stalled: {detail}.", fix)
    healthy = network.health == "available" and covering == len(watches)
    return Check(name, "pass" if healthy else "warn", f"It is {detail}.", None if healthy else fix)


def processing(networks: Iterable[NetworkState]) -> Check:
    reports = {network.network: network.raw.get("processing_coverage") or {} for network in networks}
    incomplete = [
        f"{name} has {report.get('unresolved_count')} unresolved faults in blocks "
        f"{report.get('first_block')} to {report.get('last_block')}"
        for name, report in reports.items()
        if report.get("status") == "incomplete"
    ]
    if incomplete:
        detail = f"{'; '.join(incomplete)}. Events there may come late or never."
        return Check("processing coverage", "warn", detail, "wsctl walletshield networks -o json")
    if silent := [name for name, report in reports.items() if not report]:
        return Check("processing coverage", "skip", f"Not checked: there is no report for {', '.join(silent)}.")
    return Check("processing coverage", "pass", "WalletShield knows of no unresolved fault.")


def unprocessed(networks: Iterable[NetworkState], watches: Collection[Watch]) -> Iterator[CoverageGap]:
    """The blocks of an incomplete `processing_coverage` may never get their events, so they are a gap too."""
    for network in networks:
        report = network.raw.get("processing_coverage") or {}
        first, last = storable_number(report.get("first_block")), storable_number(report.get("last_block"))
        if report.get("status") == "incomplete" and first is not None and last is not None:
            started = (w for w in watches if w.network == network.network and (w.start_block or inf) <= last)
            if overlapping := [watch for watch in started if (watch.stop_block or inf) >= first]:
                yield CoverageGap(network.network, first, last, overlapping)


def gaps(found: list[CoverageGap], is_scanned: Callable[[CoverageGap], bool]) -> Check:
    if not found:
        return Check("collection gaps", "pass", "No recorded gap overlaps a subscription.")
    left = [
        f"{gap.network} {gap.first} to {gap.last} ({', '.join(watch.id for watch in gap.watches[:3])})"
        for gap in found
        if not is_scanned(gap)
    ]
    if not left:
        return Check("collection gaps", "pass", f"Every recorded gap has been scanned on the chain ({len(found)}).")
    problem = f"Blocks never scanned under a subscription ({len(left)}): {'; '.join(left[-5:])}."
    detail = f"{problem} A payment there has no event, so check them on the chain."
    return Check("collection gaps", "fail", detail, "wsctl chain scan --gaps", left)
