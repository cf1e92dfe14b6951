"""What may be credited. This is pure code, and the only code that says so.

A webhook is a claim. `decide` takes the claims about some transfers and everything else that is known, and gives each
transfer its state, its holds, and the reason why it is not creditable, if there is one. It works in four steps.

1. Transfers that are the same money form one payment, and a doubt about one of them is a doubt about all.

2. The claims are merged. The state is the highest in `RANK`, so a late detection cannot undo finality, and a reversal
   that arrives first still reverts. If claims disagree on a fact, nothing is overwritten: the payment has several
   versions, and is held until a person overrules all but one.

3. `DISQUALIFICATIONS` sort out what is plainly no deposit to credit. These wake nobody, so one applies only if it
   applies to every version.

4. What is left is creditable unless it is held. A conflict, a stopped subscription, a doubtful reversal or a person
   holds any transfer. `SUSPICIONS` hold only what could otherwise be credited, and one version is enough to raise them.

The result depends on the set of inputs, and not on their order, with two deliberate exceptions. While a conflict is
open, the first event's version is the one shown. And money that is known under two credit keys stays with the key
that was creditable first, since the app may have credited that one.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal

from msgspec.structs import replace

from wsctl.addresses import plain
from wsctl.inbox.model import Claim, Context, Hold, Transfer, WhyNot
from wsctl.inbox.payments import (
    RANK,
    Payment,
    Version,
    block_of,
    destination_of,
    has_activity_id,
    logs_of,
    payments_in,
    place_of,
    standing,
)
from wsctl.providers.amounts import trim
from wsctl.providers.events import fingerprint

REUSED_ID = "the same event came with other content"
STOPPED = "its subscription was stopped"


def decide(transfers: Sequence[Transfer], context: Context) -> list[Transfer]:
    """The transfers as they now stand. They must include every one that shares an id or a transaction with them."""
    return [transfer for payment in payments_in(transfers, context) for transfer in _verdicts(payment)]


# 3. What is no deposit to credit


def _is_no_deposit(version: Version, payment: Payment) -> bool:
    return version.facts.direction != "in" or version.facts.kind not in (None, "transfer")


def _is_testnet(version: Version, payment: Payment) -> bool:
    return bool(version.facts.testnet or version.asset.testnet)


def _is_dust(version: Version, payment: Payment) -> bool:
    amount, minimum = version.amount, version.asset.min_amount
    if amount and minimum and Decimal(amount) < Decimal(minimum):
        return True
    return trim(amount or version.amount_raw or "") == "0"


def _is_internal(version: Version, payment: Payment) -> bool:
    if not version.entry or version.entry.role != "treasury":
        return False
    return version.sender in payment.context.ours_since or _is_also_outgoing(version, payment)


def _is_also_outgoing(version: Version, payment: Payment) -> bool:
    if not payment.neighbours:
        return False
    names = logs_of(payment, version.facts) or [destination_of(payment, version.facts)]
    return not payment.neighbours.outgoing.isdisjoint(names)


DISQUALIFICATIONS: dict[WhyNot, Callable[[Version, Payment], bool]] = {
    "not_a_deposit": _is_no_deposit,
    "testnet": _is_testnet,
    "dust": _is_dust,
    "internal": _is_internal,
}


# 4. What holds a transfer. A hold without causes cannot be lifted by a release: its evidence must change.


def _conflicts(payment: Payment) -> list[Hold]:
    holds = [Hold("conflict", payment.conflict)] if payment.conflict else []
    if reused := payment.context.reused_events:
        digests = {digest for claim in payment.claims for digest in reused.get((claim.event_id, claim.scope), ())}
        holds += [Hold("conflict", REUSED_ID, tuple(f"event {digest}" for digest in sorted(digests)))] * bool(digests)
    return holds


def _subscription_holds(transfer: Transfer, payment: Payment) -> list[Hold]:
    """These concern one subscription only. If it is stopped, another that is active may still credit the money."""
    holds = []
    if late := [claim for claim in transfer.claims if claim.subscription != "active"]:
        is_known = any(claim.subscription == "stopped" for claim in late)
        detail = "its subscription may have been stopped since the backup, and the next sync will tell"
        causes = tuple(sorted(f"stopped {claim.key}" for claim in late))
        holds.append(Hold("subscription_stopped", STOPPED if is_known else detail, causes))
    if payment.reverted_in:
        holds.append(Hold("reverted_elsewhere", "another subscription saw it reverted"))
    return holds


def _unreadable_reversals(payment: Payment) -> list[Hold]:
    if not (by_name := payment.context.unreadable_reversals):
        return []
    names = {*(transfer.id for transfer in payment.transfers), *(claim.event_id for claim in payment.claims)}
    found = sorted({reversal for name in (*names, payment.tx or "") for reversal in by_name.get(name, ())})
    return [
        Hold("unreadable_reversal", f"a reversal of it is in quarantine: {event_id}", (f"reversal {digest}",))
        for event_id, digest in found
    ]


def _reverted_under_another_id(version: Version, payment: Payment) -> Hold | None:
    """A block can become canonical again, with a new activity id. Without two such ids, nothing shows that it did."""
    reverted = payment.neighbours.reverted.get(place_of(version.facts), ()) if payment.neighbours else ()
    for other in reverted:
        if other is not payment and not (has_activity_id(payment.transfers) and has_activity_id(other.transfers)):
            causes = (f"reverted {len(reverted)} times",)
            return Hold("conflict", f"the same log was reverted as {other.transfers[0].id}", causes)
    return None


def _wrong_token(version: Version, payment: Payment) -> Hold | None:
    facts, asset = version.facts, version.asset
    if facts.contract and asset.contract and plain(facts.contract) != plain(asset.contract):
        detail = f"its contract is {plain(facts.contract)}, and that of {asset.asset} is {asset.contract}"
    elif None not in (facts.decimals, asset.decimals) and facts.decimals != asset.decimals:
        detail = f"it has {facts.decimals} decimals, and {asset.asset} has {asset.decimals}"
    elif asset.decimals is not None and version.amount and version.amount_raw is None:
        detail = f"its amount has more than the {asset.decimals} decimals of {asset.asset}"
    else:
        return None
    seen = fingerprint(plain(facts.contract or ""), facts.decimals, asset.contract, asset.decimals)
    return Hold("wrong_token", detail, (f"token {seen}",))


def _inconsistent(version: Version, payment: Payment) -> Hold | None:
    facts, address, sender = version.facts, version.address, version.sender
    if facts.recipient is not None and not (facts.recipient and sender):
        detail = "it does not name both its sender and its recipient"
    elif facts.recipient is not None and plain(facts.recipient) != address:
        detail = f"it went to {plain(facts.recipient)}, and the watched address is {address}"
    elif sender and sender == address:
        detail = f"it comes from {sender}, which is also its recipient"
    else:
        return None
    return Hold("inconsistent", detail, ("parties",))


def _unknown_amount(version: Version, payment: Payment) -> Hold | None:
    if version.amount is None and version.amount_raw is None:
        return Hold("unknown_amount", "its amount is not known")
    if version.facts.asset is None:
        return Hold("unknown_amount", "its asset is not known", ("asset",))
    if version.amount is None and version.asset.min_amount:
        return Hold("unknown_amount", "its asset has a minimum amount, and no decimals to apply it with", ("minimum",))
    return None


def _own_sender(version: Version, payment: Payment) -> Hold | None:
    sender = version.sender
    since = payment.context.ours_since.get(sender)
    if since is not None and since <= payment.transfers[0].first_received_at and sender != version.address:
        detail = f"it comes from {sender}, which is an address of yours"
    elif _is_also_outgoing(version, payment):
        detail = "it is also an outgoing transfer of yours"
    else:
        return None
    return Hold("own_sender", f"{detail}: a sweep, or a withdrawal to another customer", ("sender",))


def _in_two_blocks(version: Version, payment: Payment) -> Hold | None:
    if not payment.neighbours or not (ours := block_of(version.facts)):
        return None
    blocks = payment.neighbours.blocks.get((version.facts.network, payment.tx), {})
    others = sorted(block for block, found in blocks.items() if block != ours and found != [payment])
    if not others:
        return None
    other = min(transfer.id for found in blocks[others[0]][:1] for transfer in found.transfers)
    detail = f"its transaction is also final in block {others[0].split()[0]}, as {other}"
    return Hold("mined_twice", detail, tuple(f"block {block}" for block in others))


def _under_two_ids(version: Version, payment: Payment) -> Hold | None:
    doubled = payment.neighbours.doubled if payment.neighbours else None
    return next((doubled[log] for log in logs_of(payment, version.facts) if log in doubled), None) if doubled else None


SUSPICIONS = (
    _reverted_under_another_id,
    _wrong_token,
    _inconsistent,
    _unknown_amount,
    _own_sender,
    _in_two_blocks,
    _under_two_ids,
)


def released_rival(payment: Payment) -> Payment | None:
    """The other side of a `mined_twice`, if a person has already taken that one for the true one."""
    if not (neighbours := payment.neighbours):
        return None
    blocks = neighbours.blocks.get((payment.facts.network, payment.tx), {})
    rivals = [other for block, found in blocks.items() if block != block_of(payment.facts) for other in found]
    rivals += [other for log in logs_of(payment, payment.facts) for other in neighbours.deposits.get(log, ())]
    released = (other for other in rivals if any(cause.startswith(("block ", "log ")) for cause in other.lifted))
    return next((other for other in released if other is not payment), None)


def _manual_holds(payment: Payment) -> list[Hold]:
    holds = (ruling for ruling in payment.rulings if ruling.action == "hold")
    return [Hold("manual", f"{hold.actor} held it: {hold.reason}", (f"ruling {hold.seq}",)) for hold in holds]


# The verdict


def _verdicts(payment: Payment) -> list[Transfer]:
    disqualified, owner = _disqualification(payment), _owner(payment)
    conflicts, reversals, manual = _conflicts(payment), _unreadable_reversals(payment), _manual_holds(payment)
    suspicions = [hold for check in SUSPICIONS for version in payment.versions if (hold := check(version, payment))]
    verdicts = [_described(transfer, payment, owner) for transfer in payment.transfers]
    for verdict in verdicts:
        if not _is_final(verdict, payment):
            why_not: WhyNot | None = "not_final"
        else:
            why_not = disqualified or ("duplicate" if verdict.duplicate_of else None)
        holds = conflicts + _subscription_holds(verdict, payment) + reversals + ([] if why_not else suspicions) + manual
        # Once the money is reverted or rejected, nothing is left for a person to decide.
        if holds and verdict.state != "reverted" and not payment.rejected:
            verdict.holds = tuple(hold for hold in dict.fromkeys(holds) if not _is_lifted(hold, payment))
        verdict.why_not = why_not or ("held" if verdict.holds else None)
        verdict.claimed = verdict.claimed or verdict.creditable
    lead(verdicts).counted = not payment.rejected
    return verdicts


def _is_final(transfer: Transfer, payment: Payment) -> bool:
    latest = payment.latest(transfer.claims)
    is_certain = payment.context.credit_confirmed or not latest.provisional
    return latest.state == "final" and is_certain and transfer.subscription_id not in payment.reverted_in


def _is_lifted(hold: Hold, payment: Payment) -> bool:
    return bool(hold.causes) and payment.lifted.issuperset(hold.causes)


def _disqualification(payment: Payment) -> WhyNot | None:
    first, *others = payment.versions
    for code, applies in DISQUALIFICATIONS.items():
        if applies(first, payment) and all(applies(version, payment) for version in others):
            return code
    return "rejected" if payment.rejected else None


def _owner(payment: Payment) -> str:
    """The credit key that the money goes under, if it has several. Of those that could be credited, the first."""

    def preference(transfer: Transfer) -> tuple[object, ...]:
        is_late = any(claim.subscription != "active" for claim in transfer.claims)
        return not _is_final(transfer, payment), is_late

    if len(payment.transfers) == 1:
        return payment.transfers[0].credit_key
    claimed = (transfer for transfer in payment.transfers if transfer.claimed)
    return (next(claimed, None) or min(payment.transfers, key=preference)).credit_key


def lead(transfers: Sequence[Transfer]) -> Transfer:
    """Of decided transfers that are the same money, the one that speaks for it in totals and to the app."""
    if len(transfers) == 1:
        return transfers[0]
    return max(
        transfers,
        key=lambda t: (t.state == "reverted", t.creditable, bool(t.holds), not t.duplicate_of, RANK[t.state]),
    )


def _described(transfer: Transfer, payment: Payment, owner: str) -> Transfer:
    """A copy with its state and its facts, and no verdict yet."""
    version, facts, latest = payment.versions[0], payment.facts, payment.latest(transfer.claims)
    taken_back = transfer.subscription_id in payment.reverted_in and latest.state != "reverted"
    return replace(
        transfer,
        state="reverted" if taken_back else latest.state,
        provider_status="reverted" if taken_back else latest.provider_status,
        holds=(),
        rejected=payment.rejected,
        counted=False,
        duplicate_of=None if owner == transfer.credit_key else owner,
        direction=facts.direction,
        amount=version.amount,
        amount_raw=version.amount_raw,
        decimals=version.asset.decimals if facts.decimals is None else facts.decimals,
        asset=facts.asset,
        network=facts.network,
        chain=version.asset.chain,
        symbol=version.asset.symbol,
        testnet=version.asset.testnet or facts.testnet,
        contract=facts.contract,
        address=facts.address,
        sender=facts.sender,
        tx_hash=facts.tx_hash,
        block_number=facts.block_number,
        block_hash=facts.block_hash,
        event_index=facts.event_index,
        reference=facts.customer
        or _reference(transfer, latest)
        or (version.entry.reference if version.entry else None),
        occurred_at=payment.occurred_at,
    )


def _reference(transfer: Transfer, latest: Claim) -> str | None:
    """That of the latest stage that has one."""
    if len(transfer.claims) == 1:
        return latest.reference
    return max(((standing(c), c.reference) for c in transfer.claims if c.reference), default=(None, None))[1]
