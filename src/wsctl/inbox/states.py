"""A transfer's state, as pure code. It depends on the set of its events, never on their order or number.

Each event claims a state, and the highest rank wins. So a late detection cannot undo finality, and a
reversal that arrives first still reverts. `failed` outranks `final` so that a contradiction errs on the
side of not paying.
"""

from collections.abc import Sequence
from itertools import combinations, starmap

from msgspec.structs import astuple

from wsctl.providers.amounts import trim
from wsctl.providers.events import Stage

RANK = {"pending": 0, "final": 1, "failed": 2, "reverted": 3}
STOPPED = "its subscription was stopped"
UNREADABLE_REVERSAL = "a reversal of it is in quarantine"
REVERTED_ELSEWHERE = "another subscription saw it reverted"

# What may never change, once some event has said it.
_FACTS = ("amount", "amount_raw", "asset", "network", "address", "direction", "contract", "coordinates")
# What a later stage knows better.
_DETAILS = ("tx_hash", "reference", "testnet")


class Transfer(Stage, gc=False):
    """The fields are the columns of the table `transfers`."""

    first_received_at: float = 0.0
    event_ids: str = ""
    """One a line. It spares the events an index by transfer."""
    hold: str | None = None
    releases: int = 0
    forwarded: bool = False
    """The app has heard of it, and so must hear how it ends."""

    @property
    def moment(self) -> float:
        """What --since and --until judge. PQPA gives no times."""
        return self.first_received_at if self.occurred_at is None else self.occurred_at

    @property
    def creditable(self) -> bool:
        return self.state == "final" and self.payable and self.hold is None


def first_sight(stage: Stage, received_at: float, event_id: str) -> Transfer:
    return Transfer(*astuple(stage), received_at, event_id)  # type: ignore[call-arg]


def contradiction(known: Stage, stage: Stage) -> str | None:
    for name in _FACTS:
        ours, theirs = getattr(known, name), getattr(stage, name)
        if ours != theirs and ours is not None and theirs is not None and _plain(name, ours) != _plain(name, theirs):
            if name == "coordinates":
                return "its events disagree on its place on the chain"
            return f"its events disagree on {name}: {' and '.join(sorted([ours, theirs]))}"
    if {known.state, stage.state} == {"final", "failed"}:
        return "its events say that it is both final and failed"
    return None


def absorb(transfer: Transfer, stage: Stage) -> str | None:
    """Fold a stage into its transfer. If it contradicts, no fact is overwritten: the transfer is held."""
    conflict = contradiction(transfer, stage)
    newer = _standing(stage) > _standing(transfer)
    if newer:
        transfer.state, transfer.step, transfer.provider_status = (
            stage.state,
            stage.step,
            stage.provider_status,
        )
    transfer.payable |= stage.payable
    if conflict:
        hold(transfer, conflict)
        return conflict
    for name in (*_FACTS, *_DETAILS):
        value = getattr(stage, name)
        if value is not None and (getattr(transfer, name) is None or (newer and name in _DETAILS)):
            setattr(transfer, name, value)
    if stage.occurred_at is not None:
        transfer.occurred_at = min(stage.occurred_at, transfer.occurred_at or stage.occurred_at)
    return None


def adopt(transfer: Transfer, stage: Stage) -> None:
    """The operator's ruling that this stage is the true one. A reversal still stands."""
    for name in (*_FACTS, *_DETAILS):
        if (value := getattr(stage, name)) is not None:
            setattr(transfer, name, value)
    if transfer.state != "reverted" and stage.state != "pending":
        transfer.state, transfer.step, transfer.provider_status = (
            stage.state,
            stage.step,
            stage.provider_status,
        )
        transfer.payable = stage.payable


def revert(transfer: Transfer) -> None:
    if transfer.state != "reverted":
        transfer.state, transfer.step, transfer.provider_status = "reverted", 0, "reverted"


def hold(transfer: Transfer, reason: str) -> None:
    """The first dispute is the reason that stays."""
    if transfer.hold in (None, REVERTED_ELSEWHERE) or (transfer.hold == STOPPED and reason != REVERTED_ELSEWHERE):
        transfer.hold = reason


def compare_sightings(sightings: Sequence[Transfer]) -> None:
    """Transfers that share a credit key are the same money: a doubt about one is a doubt about all."""
    disputes = [transfer.hold for transfer in sightings if transfer.hold not in (None, STOPPED, REVERTED_ELSEWHERE)]
    dispute = next(filter(None, [*disputes, *starmap(contradiction, combinations(sightings, 2))]), None)
    any_reverted = any(transfer.state == "reverted" for transfer in sightings)
    for transfer in sightings:
        if dispute:
            hold(transfer, dispute)
        elif any_reverted and transfer.state != "reverted":
            hold(transfer, REVERTED_ELSEWHERE)
        elif transfer.hold == REVERTED_ELSEWHERE:
            transfer.hold = None


def spokesman(sightings: Sequence[Transfer]) -> Transfer:
    """The one transfer that counts for a credit key, in totals and in forwarding."""
    if len(sightings) == 1:
        return sightings[0]
    return max(sightings, key=lambda t: (t.state == "reverted", t.creditable, t.hold is not None, _standing(t)))


def _standing(stage: Stage) -> tuple[int, int, str]:
    return RANK[stage.state], stage.step, stage.provider_status


def _plain(name: str, value: str) -> str:
    return trim(value) if name == "amount" else value.lower() if value.startswith("0x") else value
