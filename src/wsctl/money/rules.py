"""What may be credited. A webhook is a claim, and a credit is a fact.

`decide` takes the evidence about some transfers, and the ledger so far. It returns each transfer's state and holds,
and the entries to add to the ledger. It never reads an earlier decision: only the ledger remembers.

1. **No proof, no credit** (`proof.py`). A credit has a known amount, and rests on a final log, on the operator's trust
   in the provider, or on a person's release.
2. **Our own records say whose it is** (`ownership.py`). A webhook must fit its subscription and the address book.
3. **A credit stands** (`ledger.py`). No setting changes it. The chain or a person can take it back, and so can the
   provider, unless the chain backs it.
4. **A log is paid once** (`logs.py`), however many ids claim it.

The steps are in `_decide`. A payment whose credit stands is shown as it was credited. Any other is decided afresh:
`DISQUALIFICATIONS` sort out what is plainly no deposit to credit, `holds.py` has what needs a person, and what is left
is credited once it has a basis.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from wsctl.addresses import plain
from wsctl.money import holds, ledger, ownership
from wsctl.money.claims import RANK
from wsctl.money.judging import Match
from wsctl.money.logs import Share, share_logs
from wsctl.money.model import Context, Entry, Hold, Transfer, WhyNot
from wsctl.money.neighbours import ALONE, Neighbours, neighbours_of
from wsctl.money.payments import Payment, payments_in
from wsctl.money.proof import Version
from wsctl.providers.amounts import trim

NOT_ASKED_YET = "the node has not been asked yet"


class Decision(NamedTuple):
    transfers: list[Transfer]
    entries: list[Entry]
    addresses: dict[tuple[str, str], float]
    """Each address that these transfers show to be ours, with its network, and since when."""


def decide(transfers: Sequence[Transfer], context: Context) -> Decision:
    """`transfers` must include all that share an id or a transaction with any of them."""
    decision = _decide(transfers, context)
    # A deposit can show that its address is ours. If this batch also has a transfer out of that address (a sweep),
    # decide again with that knowledge, or the sweep would be credited as a new deposit.
    senders, earlier = {plain(t.sender) for t in decision.transfers if t.sender}, dict[str, float]()
    for (address, _), since in decision.addresses.items():
        if address in senders and since < earlier.get(address, context.ours_since.get(address, inf)):
            earlier[address] = since
    return _decide(transfers, replace(context, ours_since={**context.ours_since, **earlier})) if earlier else decision


def _decide(transfers: Sequence[Transfer], context: Context) -> Decision:
    payments = payments_in(transfers, context)
    neighbours = neighbours_of(payments)

    def beside(payment: Payment) -> Neighbours:
        return neighbours.get(payment.version.tx, ALONE)

    if taken_back := [p for p in payments if p.credit and ledger.must_be_reversed(p, beside(p))]:
        for payment in taken_back:
            payment.reopen()
        neighbours = neighbours_of(payments)

    def is_creditable(payment: Payment, log: Match) -> bool:
        return lead(_decide_payment(payment, beside(payment), Share(log, payment))).creditable

    shares, decision = share_logs(payments, is_creditable), Decision([], [], {})
    for payment in payments:
        decided = _decide_payment(payment, beside(payment), shares.get(payment))
        first = lead(decided)
        decision.transfers.extend(decided)
        decision.entries.extend(ledger.new_entries(payment, first))
        if first.address and not payment.credit and (first.creditable or _proves_its_address(payment)):
            place, since = (plain(first.address), first.network or ""), min(first.first_received_at, first.moment)
            decision.addresses[place] = min(since, decision.addresses.get(place, since))
    return decision


def _proves_its_address(payment: Payment) -> bool:
    """Whether a deposit that is not credited still shows that its address is ours: it has a basis, and was called final
    under a subscription that it fits. Holds and reversals do not count against that. If they did, what is ours would
    depend on whether they arrived together with the deposit or after its credit."""
    if payment.basis is None or payment.rejected or payment.is_finding:
        return False
    if any(applies(payment.version) for applies in DISQUALIFICATIONS.values()):
        return False
    return any(claim.state == "final" for t in payment.transfers if not payment.misfit(t) for claim in t.claims)


def lead(transfers: Sequence[Transfer]) -> Transfer:
    """The transfer that stands for its payment: in the ledger, in totals and in messages to the app."""
    return transfers[0] if len(transfers) == 1 else max(transfers, key=_weight)


def _weight(t: Transfer) -> tuple[object, ...]:
    return t.creditable, t.state == "reverted", t.why_not != "duplicate", bool(t.holds), RANK[t.state]


def _decide_payment(payment: Payment, neighbours: Neighbours, share: Share | None) -> list[Transfer]:
    sender = share.log.sender if share else plain(payment.version.facts.sender or "")
    is_duplicate = share is not None and share.owner is not payment
    owning_key = (share.owner if share else payment).credit_key
    disqualified = None if payment.credit else _disqualification(payment, sender, neighbours)
    decided = []
    for evidence in payment.transfers:
        transfer = _with_facts(evidence, payment, sender)
        transfer.duplicate_of = None if owning_key == transfer.credit_key else owning_key
        if payment.is_final(evidence):
            is_stray = len(payment.transfers) > 1 and _is_stray(evidence, payment)
            transfer.why_not = disqualified or ("duplicate" if transfer.duplicate_of or is_stray else None)
        if transfer.state != "reverted" and not payment.rejected and not (is_duplicate and payment.is_finding):
            transfer.holds, transfer.disputes = _objections(transfer, payment, sender, neighbours)
        if transfer.why_not is None:
            transfer.why_not = "held" if transfer.holds else None if payment.basis else "awaiting_chain"
        if transfer.creditable:
            transfer.basis, transfer.claimed = payment.basis, True
        else:
            transfer.disputes = ()
        if disqualified in (None, "testnet") or payment.version.verdict:
            _note_proof(transfer, payment, share)
        decided.append(transfer)
    first = lead(decided)
    for transfer in decided:
        transfer.claimed = transfer.claimed or (first.creditable and transfer.credit_key == first.credit_key)
    first.counted = not (payment.rejected or is_duplicate)
    if payment.credit:
        first.reference = payment.named_reference or payment.credit.reference or first.reference
    return decided


def _is_stray(transfer: Transfer, payment: Payment) -> bool:
    """Whether to treat this transfer as a duplicate because it does not match its subscription or the address book,
    while another subscription's transfer of the same payment does. It then cannot hold up the good one."""
    if payment.fits and payment.misfit(transfer):
        return True
    siblings = (t for t in payment.transfers if t.credit_key == transfer.credit_key and payment.is_final(t))
    is_doubtful = not payment.credit and _doubtful_owner(transfer, payment) is not None
    return is_doubtful and any(not (_doubtful_owner(other, payment) or payment.misfit(other)) for other in siblings)


# What is no deposit to credit


def _is_testnet(version: Version) -> bool:
    return bool(version.facts.testnet or version.asset.testnet)


def _is_dust(version: Version) -> bool:
    amount, minimum = version.amount, version.asset.min_amount
    if amount and minimum and Decimal(amount) < Decimal(minimum):
        return True
    return trim(amount or version.amount_raw or "") == "0"


DISQUALIFICATIONS: dict[WhyNot, Callable[[Version], bool]] = {
    "not_a_deposit": lambda version: not version.is_deposit,
    "testnet": _is_testnet,
    "dust": _is_dust,
}


def _disqualification(payment: Payment, sender: str, neighbours: Neighbours) -> WhyNot | None:
    """Why the payment is not to be credited at all, if there is such a reason.

    Nobody is alerted to these, so where events conflict, one of `DISQUALIFICATIONS` applies only if it applies to every
    version that may be true. Otherwise a forged event could hide a real deposit.
    """
    version, context = payment.version, payment.context
    for code, applies in DISQUALIFICATIONS.items():
        if applies(version) and all(map(applies, payment.possible_versions)):
            return code
    entry = ownership.book_entry(version, context)
    to_treasury = entry is not None and entry.role == "treasury"
    if to_treasury and (sender in context.ours_since or holds.is_also_outgoing(version, neighbours)):
        return "internal"
    return "rejected" if payment.rejected else None


# What needs a person


def _objections(
    transfer: Transfer, payment: Payment, sender: str, neighbours: Neighbours
) -> tuple[tuple[Hold, ...], tuple[Hold, ...]]:
    """The transfer's holds, and its disputes."""
    doubts = holds.doubts(transfer, payment)
    others: list[Hold | None] = []
    if transfer.why_not in (None, "testnet", "duplicate"):
        others += holds.contradiction(payment)
        doubts += [holds.unannounced(payment, neighbours)] if payment.is_finding else []
        others += holds.inherited_holds(payment, neighbours)
    if transfer.why_not in (None, "duplicate"):
        doubts.append(payment.misfit(transfer))
    if transfer.why_not is None:
        doubts += [*holds.clashes(payment, neighbours), holds.claimed_for_another(transfer, payment, neighbours)]
        if not payment.credit:
            others += [*holds.suspicions(payment, sender), _doubtful_owner(transfer, payment)]
            others.append(holds.like_a_credit(transfer, payment))
    if payment.rulings:
        others += holds.manual_holds(payment)
    if not (any(doubts) or any(others)):
        return (), ()
    found = holds.unlifted(doubts, payment)
    is_backed = payment.is_backed and transfer.why_not is None
    disputes = [hold for hold in found if is_backed or holds.is_settled_by_chain(hold, payment)]
    return (*holds.unlifted([*(hold for hold in found if hold not in disputes), *others], payment),), (*disputes,)


def _doubtful_owner(transfer: Transfer, payment: Payment) -> Hold | None:
    if payment.context.takes_word or payment.named_reference or payment.earlier_reference:
        return None
    paid_at = payment.context.now if payment.is_restated else payment.paid_at  # restating asks for today's book
    reference = payment.providers_reference(transfer)
    return ownership.doubtful_owner(transfer, payment.version, reference, paid_at, payment.context)


# What is shown


def _with_facts(evidence: Transfer, payment: Payment, sender: str) -> Transfer:
    """A fresh transfer with the payment's facts, for the caller to finish deciding: its `why_not` starts as
    `not_final`. Only its ids, time of receipt and evidence come from the stored one, so no earlier decision carries
    over."""
    version, facts, latest = payment.version, payment.version.facts, payment.latest(evidence.claims)
    is_reverted = evidence.subscription_id in payment.reverted_in
    reference = payment.named_reference or payment.earlier_reference or payment.providers_reference(evidence)
    return Transfer(
        evidence.id,
        evidence.subscription_id,
        evidence.credit_key,
        evidence.first_received_at,
        state="final" if payment.is_final(evidence) else "reverted" if is_reverted else latest.state,
        provider_status="reverted" if is_reverted and latest.state != "reverted" else latest.provider_status,
        rejected=payment.rejected,
        claimed=evidence.credit_key in payment.context.ledger,
        direction=facts.direction,
        amount=version.amount,
        amount_raw=version.amount_raw,
        decimals=version.asset.decimals if facts.decimals is None or version.is_verified else facts.decimals,
        asset=facts.asset,
        network=facts.network,
        chain=version.asset.chain,
        symbol=version.asset.symbol,
        testnet=version.asset.testnet or facts.testnet,
        contract=facts.contract,
        address=facts.address,
        sender=facts.sender if plain(facts.sender or "") == sender else sender,
        tx_hash=facts.tx_hash,
        block_number=facts.block_number,
        block_hash=facts.block_hash,
        event_index=facts.event_index,
        reference=reference or payment.books_reference,
        occurred_at=payment.occurred_at,
        verdicts=evidence.verdicts,
        claims=evidence.claims,
        seq=evidence.seq,
    )


def _note_proof(transfer: Transfer, payment: Payment, share: Share | None) -> None:
    version = payment.version
    if transfer.state not in ("pending", "final") or not any(v.facts.direction == "in" for v in payment.versions):
        return
    if version.verdict:
        transfer.chain_status, transfer.chain_detail = version.verdict.status, version.verdict.detail
        transfer.chain_ref = share.log.ref if share and version.is_verified else None
        transfer.check_at = 0 if transfer.disputes and version.can_ask else None
        if transfer.why_not == "awaiting_chain":
            transfer.chain_detail = str(version.lack)
        return
    node_since = payment.context.nodes.get(version.asset.chain or "")
    if payment.credit and payment.credit.basis != "person" and payment.credit.at < (node_since or 0):
        return  # `chain check --since` checks what was credited before its chain had a node
    if not (version.can_ask or (payment.basis is None and (node_since or not transfer.testnet))):
        return
    transfer.chain_status = "waiting"
    if transfer.state == "pending":
        transfer.chain_detail = "it is checked once its provider calls it final"
    elif version.can_ask:
        transfer.chain_detail, transfer.check_at = NOT_ASKED_YET, 0
    else:
        transfer.chain_detail = str(version.lack)
