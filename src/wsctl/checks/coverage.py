"""Signs of money that came while nobody was watching."""

from collections.abc import Iterator

from wsctl.chains.gaps import after_stops, blocks_of, reported_changes, skipped, unscanned
from wsctl.check_rows import Check, findings
from wsctl.inbox.repository import transfers
from wsctl.profile.profile import Profile
from wsctl.providers.records import BalanceChange
from wsctl.times import within

_SCAN = "wsctl chain scan --gaps"


def uncovered_blocks(profile: Profile, since: float | None) -> Iterator[Check]:
    resumed = (gap for gap in after_stops(profile) if len(gap.watches) > 1)
    if gaps := [gap for gap in resumed if within(gap.watches[-1].created_at, since, None)]:
        left = [
            f"{gap.network} {gap.first} to {gap.last} ({gap.watches[0].address})"
            for gap in gaps
            if unscanned(profile, [gap])
        ]
        problem = "Blocks that nobody watched, between a stopped subscription and its successor"
        yield findings("uncovered blocks", left, "fail", problem, "All have been scanned.", _SCAN)


def skipped_blocks(profile: Profile, since: float | None) -> Iterator[Check]:
    if gaps := skipped(profile, since):
        left = [f"{gap.network} {first} to {last}" for gap in gaps for first, last in unscanned(profile, [gap])]
        yield findings("skipped blocks", left, "fail", "Blocks that the scan left out", "All have been scanned.", _SCAN)


def balance_changes(profile: Profile, since: float | None) -> Iterator[Check]:
    if changes := [*reported_changes(profile, since)]:
        left = [
            f"{change.amount} {change.asset} at {change.address} ({change.network} {change.first} to {change.last})"
            for change in changes
            if _net_of_transfers(profile, change) != change.raw and unscanned(profile, [blocks_of(change)])
        ]
        problem, clean = "Net changes that no transfer explains", "Each is explained, or its blocks have been scanned."
        yield findings("balance changes", left, "fail", problem, clean, _SCAN)


def _net_of_transfers(profile: Profile, change: BalanceChange) -> int:
    return sum(
        int(transfer.amount_raw or 0) * {"in": 1, "out": -1}.get(transfer.direction or "", 0)
        for transfer in transfers.find(profile.db, address=change.address, state="final")
        if transfer.counted
        and transfer.network == change.network
        and change.first <= (transfer.block_number or 0) <= change.last
    )
