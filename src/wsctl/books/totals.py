"""Exact sums. Money that two subscriptions saw counts once, and nothing adds across chains or assets."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct

from wsctl.addresses import plain
from wsctl.inbox.model import Inbox
from wsctl.inbox.overlap import SharedLogs
from wsctl.inbox.repository import transfers
from wsctl.money.model import Transfer
from wsctl.providers.amounts import EXACT, readable, trim
from wsctl.times import rfc3339

Split = Literal["reference", "address", "day"]
_SPLITS: dict[Split, Callable[[Transfer], str | None]] = {
    "reference": lambda transfer: transfer.reference,
    "address": lambda transfer: transfer.address and plain(transfer.address),
    "day": lambda transfer: rfc3339(int(transfer.moment))[:10],
}


class Total(Struct):
    """`amount` is of final transfers with no hold. A sum is null if the provider does not give that form."""

    network: str | None
    asset: str | None
    direction: str | None
    count: int = 0
    amount: str | None = None
    amount_raw: str | None = None
    reverted_count: int = 0
    reverted_amount: str | None = None
    reverted_amount_raw: str | None = None
    pending_count: int = 0
    held_count: int = 0
    unknown_count: int = 0
    """Final transfers whose amount the provider has not given."""
    uncreditable_count: int = 0
    """Final incoming transfers that are not creditable, such as a mint, dust or a sweep. They are not in the sum."""
    chain: str | None = None
    symbol: str | None = None
    reference: str | None = None
    address: str | None = None
    day: str | None = None
    """`reference`, `address` and `day` are null unless the totals are split by them."""
    profile: str | None = None
    """Null if the sum covers several profiles."""

    @property
    def final(self) -> str | None:
        return readable(self.amount, self.amount_raw)

    @property
    def reverted(self) -> str | None:
        return readable(self.reverted_amount, self.reverted_amount_raw)


def totals(
    inboxes: Sequence[Inbox], since: float | None, until: float | None, testnets: bool, by: Split | None = None
) -> list[Total]:
    """One total for each network, asset and direction.

    Across several profiles, transfers share a total if they have the same chain and symbol, and their amounts are known
    in whole tokens. Any other stays in a total of its own profile.
    """
    found: dict[tuple[str | None, ...], Total] = {}
    decimals: defaultdict[tuple[str | None, ...], set[int | None]] = defaultdict(set)
    logs = SharedLogs([inbox.db for inbox in inboxes])
    for inbox in inboxes:
        for transfer in transfers.counted(inbox.db, since, until):
            if logs.counts_elsewhere(inbox.db, transfer.chain_ref):
                continue
            if bool(transfer.testnet) != testnets or (transfer.state == "failed" and not transfer.hold):
                continue
            part, is_common = by and _SPLITS[by](transfer), len(inboxes) > 1 and _is_in_real_units(transfer)
            money = (transfer.chain, transfer.symbol) if is_common else (transfer.network, transfer.asset, inbox.name)
            if (key := (part, *money, transfer.direction)) not in found:
                names = transfer.network, transfer.asset, transfer.direction
                split: dict[str, Any] = {by: part} if by else {}
                found[key] = Total(*names, chain=transfer.chain, symbol=transfer.symbol, profile=inbox.name, **split)
            _add(found[key], transfer)
            if is_common:
                _clear_differences(found[key], transfer, inbox.name)
                decimals[key].add(transfer.decimals)
    for key, kinds in decimals.items():
        if len(kinds) > 1:
            found[key].amount_raw = found[key].reverted_amount_raw = None
    return [found[key] for key in sorted(found, key=str)]


def _is_in_real_units(transfer: Transfer) -> bool:
    return bool(transfer.chain and transfer.symbol and (transfer.amount or transfer.decimals is not None))


def _clear_differences(total: Total, transfer: Transfer, profile: str | None) -> None:
    """A field is null unless all the transfers in the total agree on it."""
    for name, value in (("network", transfer.network), ("asset", transfer.asset), ("profile", profile)):
        if getattr(total, name) != value:
            setattr(total, name, None)


def _add(total: Total, transfer: Transfer) -> None:
    is_known = transfer.amount is not None or transfer.amount_raw is not None
    if transfer.state == "reverted":
        total.reverted_count += 1
        total.reverted_amount = _plus(total.reverted_amount, transfer.amount)
        total.reverted_amount_raw = _plus(total.reverted_amount_raw, transfer.amount_raw)
    elif transfer.holds and transfer.why_not not in ("dust", "internal"):
        total.held_count += 1
        total.unknown_count += transfer.state == "final" and not is_known
    elif transfer.state == "pending" or transfer.why_not == "awaiting_chain":
        total.pending_count += 1
    elif not is_known:
        total.unknown_count += 1
    elif transfer.direction == "in" and not (transfer.creditable or transfer.testnet):
        total.uncreditable_count += 1
    else:
        total.count += 1
        total.amount = _plus(total.amount, transfer.amount)
        total.amount_raw = _plus(total.amount_raw, transfer.amount_raw)


def _plus(total: str | None, amount: str | None) -> str | None:
    return total if amount is None else trim(f"{EXACT.add(Decimal(total or 0), Decimal(amount)):f}")
