"""The transfers that wait for a person, counted by cause, each cause with its sum and its cure."""

import shlex
from collections.abc import Callable, Iterable, Iterator

from wsctl.check_rows import Check, Sample
from wsctl.grouping import grouped
from wsctl.inbox.repository import transfers
from wsctl.money.model import Hold, Transfer
from wsctl.profile.profile import Profile
from wsctl.providers.amounts import in_words, sums, trim
from wsctl.words import counted

_LOOK = "wsctl transfers list --hold {code}"
_ASSET_OR_FAKE = (
    "If your asset's contract is wrong, fix that: `wsctl assets set {asset} --contract ADDRESS`. "
    "If not, `wsctl transfers reject --hold {code} --reason TEXT`."
)
_CAUSES = {
    "conflict": ("Their events disagree", _LOOK),
    "subscription_stopped": ("They came after their subscription was stopped", "wsctl transfers release --hold {code}"),
    "reverted_elsewhere": ("Another subscription saw them reverted", "wsctl events sync"),
    "unreadable_reversal": ("An unreadable event may take them back", "wsctl events list --state quarantined"),
    "not_at_provider": (
        "The provider has no record of them, so a signing key may have leaked",
        "wsctl transfers reject --hold {code} --reason forged",
    ),
    "manual": ("A person held them", _LOOK),
    "reused_id": ("A different payment with the same id was rejected earlier", _LOOK),
    "chain_mismatch": ("The chain shows otherwise", _ASSET_OR_FAKE),
    "unannounced": ("The chain has them, and no provider announced them", "wsctl transfers release --hold {code}"),
    "not_our_address": ("Your records do not show whose they are", f"Run `wsctl events sync`, and then `{_LOOK}`."),
    "wrong_token": ("They are not in their asset's token", _ASSET_OR_FAKE),
    "inconsistent": ("Their sender and recipient do not fit", _LOOK),
    "unknown_amount": ("Their amount or asset is not known", "wsctl events sync"),
    "own_sender": (
        "They come from your own addresses",
        "For a sweep, `wsctl addresses set ADDRESS --chain CHAIN --role treasury`. Release a payment to a customer.",
    ),
    "mined_twice": ("They may be the same payment as another", _LOOK),
}


def holds(profile: Profile) -> Iterator[Check]:
    rows = [*_by_cause("holds", transfers.find(profile.db, needs_a_person=True), lambda transfer: transfer.holds)]
    yield from rows or [Check("holds", "pass", "No transfer is on hold.")]


def disputes(profile: Profile) -> Iterator[Check]:
    rows = [*_by_cause("disputes", transfers.disputed(profile.db), lambda transfer: transfer.disputes)]
    for row in rows:
        row.detail += " The chain backs these credits, and they stand until you release or reject them."
        row.fix = "wsctl transfers list --disputed"
    yield from rows or [Check("disputes", "pass", "No credit is in dispute.")]


def _by_cause(name: str, found: Iterable[Transfer], of: Callable[[Transfer], Iterable[Hold]]) -> Iterator[Check]:
    """Two subscriptions that see one payment give it one credit key, and it counts once."""
    payments = {transfer.credit_key: transfer for transfer in found}.values()
    for codes, some in grouped(payments, lambda t: tuple(sorted({hold.code for hold in of(t)}))).items():
        cause, totals = " and ".join(codes), sums((t.amount, t.symbol or t.asset) for t in some)
        which = some[0].id if len(some) == 1 else counted(len(some), "transfer")
        meanings = " ".join(f"{_CAUSES[code][0]}." for code in codes)
        asset = shlex.join([some[0].network or "*", some[0].asset or "ASSET"])
        # `release --hold` and `reject --hold` skip a transfer with several holds, so for those, suggest a listing.
        cure = (_CAUSES[codes[0]][1] if len(codes) == 1 else _LOOK).format(code=codes[0], asset=asset)
        items = Sample(f"{t.id} ({'; '.join(hold.detail for hold in of(t))})" for t in some).items
        at_stake = trim(f"{max(totals.values()):f}") if totals else None
        detail = f"{cause}: {which}, {in_words(totals)}. {meanings}"
        yield Check(name, "fail", detail, cure, items, cause=cause, at_stake=at_stake)
