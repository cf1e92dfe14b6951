"""Combining the claims about one payment, and finding where they disagree. A claim is what one stored event says."""

from collections.abc import Collection, Iterable, Sequence
from math import inf

from msgspec.structs import asdict, replace

from wsctl.addresses import bare_hash, plain
from wsctl.money.model import Claim
from wsctl.providers.amounts import trim
from wsctl.providers.events import Facts, TransferState

# `failed` outranks `final` so that a contradiction errs on the side of not paying.
RANK: dict[TransferState, int] = {"pending": 0, "final": 1, "failed": 2, "reverted": 3}

# These facts may never change once an event has stated them.
FIXED = (
    *("amount", "amount_raw", "decimals", "asset", "network", "contract"),
    *("direction", "kind", "address", "sender", "recipient", "customer", "tx_hash"),
)
# Where the payment is on the chain. Claims that give a block hash must agree on these. In a claim without one they may
# change, since a reorg can move a transaction, and the most advanced claim wins.
PLACE = ("block_hash", "block_number", "transaction_index", "event_index")
_MONEY = ("network", "tx_hash", "asset", "address", "amount", "amount_raw")

BOTH_OUTCOMES = "its events say that it is both final and failed"
_MAX_SIDES = 8  # a conflict holds a payment however many sides it has, and each side costs time


def stage_rank(claim: Claim) -> tuple[int, int, str]:
    return RANK[claim.state], claim.step, claim.provider_status


def without_replaced_hashes(claims: Sequence[Claim]) -> Sequence[Claim]:
    """A transaction may be replaced until it is final, so an earlier stage's hash is dropped, and is no conflict."""
    if len(claims) == 1 or len({claim.facts.tx_hash for claim in claims} - {None}) < 2:
        return claims
    with_hash = (claim for claim in claims if claim.facts.tx_hash)
    latest = max(with_hash, key=lambda claim: (claim.state == "final", stage_rank(claim), claim.facts.tx_hash))
    final = {claim.facts.tx_hash for claim in claims if claim.state == "final" and claim.facts.tx_hash}
    return [
        claim
        if claim is latest or claim.state == "final" or claim.facts.block_hash or claim.facts.tx_hash in final
        else replace(claim, facts=replace(claim.facts, tx_hash=None, block_number=None))
        for claim in claims
    ]


def disputed_fact(accounts: Collection[Facts]) -> str | None:
    if len(accounts) == 1:
        return None
    for name in FIXED:
        if len(values := _values(name, accounts)) > 1:
            return f"its events disagree on {name}: {' and '.join(sorted(values)[:3])}"
    pinned = [facts for facts in accounts if facts.block_hash]
    if any(len(_values(name, pinned)) > 1 for name in PLACE):
        return "its events disagree on its place on the chain"
    return None


def is_other_money(later: Facts, earlier: Facts) -> bool:
    """Whether `later` describes a different payment from `earlier`. It counts as different if only `later` has an
    amount, since nothing then shows that they are the same."""
    names_an_amount = (later.amount or later.amount_raw) and not (earlier.amount or earlier.amount_raw)
    return bool(names_an_amount) or any(len(_values(name, (later, earlier))) > 1 for name in _MONEY)


def merged(first: Facts, claims: Sequence[Claim]) -> Facts:
    """`first`, completed by the claims that agree with it. For facts that may change, the latest claim wins."""
    if all(claim.facts == first for claim in claims):
        return first
    facts = first
    for claim in sorted(claims, key=lambda claim: (stage_rank(claim), repr(claim.facts))):
        if claim.facts != facts and not disputed_fact([facts, claim.facts]):
            facts = replace(facts, **_stated(claim.facts))
    return facts


def sides(claims: Sequence[Claim]) -> list[Facts]:
    """The facts of each side of a conflict, starting with the first event's. Claims that agree have one side."""
    if len(claims) == 1:
        return [claims[0].facts]
    found = [merged(claims[0].facts, claims)]
    for claim in claims[1:]:
        if len(found) <= _MAX_SIDES and all(disputed_fact({side, claim.facts}) for side in found):
            found.append(merged(claim.facts, claims))
    return found


def overruled_by(chosen: Facts, state: TransferState, claims: Iterable[Claim]) -> set[str]:
    """The keys of the claims that must be wrong if the payment has these facts and this state."""
    return {c.key for c in claims if {state, c.state} == {"final", "failed"} or disputed_fact([chosen, c.facts])}


# What a new claim brings to a transfer


def contradiction(known: Sequence[Claim], claim: Claim) -> str | None:
    """How a new claim differs from what the first event said."""
    if any({claim.state, other.state} == {"final", "failed"} for other in known):
        return BOTH_OUTCOMES
    *known, claim = without_replaced_hashes([*known, claim])
    return disputed_fact({merged(known[0].facts, known), claim.facts})


def adds_nothing(known: Sequence[Claim], claim: Claim) -> bool:
    before, after = without_replaced_hashes(known), without_replaced_hashes([*known, claim])
    return (
        stage_rank(claim) <= max(map(stage_rank, known))
        and merged(before[0].facts, before) == merged(after[0].facts, after)
        and claim.reference in (None, *(other.reference for other in known))
        and (claim.occurred_at is None or any((other.occurred_at or inf) <= claim.occurred_at for other in known))
    )


def says_the_same(claim: Claim, facts: Facts, reference: str | None) -> bool:
    """Whether another copy of the claim's event, with these facts and this reference, is a mere repeat."""
    if claim.reference != reference:
        return False
    if claim.facts == facts:
        return True
    return _stated(facts).keys() <= _stated(claim.facts).keys() and not disputed_fact([claim.facts, facts])


def normalised(name: str, value: object) -> str:
    text = str(value)
    return trim(text) if name == "amount" else bare_hash(text) if name.endswith("_hash") else plain(text)


def _stated(facts: Facts) -> dict[str, object]:
    return {name: value for name, value in asdict(facts).items() if value is not None}


def _values(name: str, accounts: Iterable[Facts]) -> set[str]:
    return {normalised(name, value) for facts in accounts if (value := getattr(facts, name)) is not None}
