"""What may be credited. This is pure code, and the only code that says so.

A webhook is a claim. `decide` takes the claims about some transfers and everything else that is known, and gives each
transfer its state, its holds, and the reason why it is not creditable, if there is one. It works in five steps.

1. Transfers that are the same money form one payment, and evidence against one of them counts against all.

2. The claims are merged. The state is the highest in `RANK`, so a late detection cannot undo finality, and a reversal
   that arrives first still reverts. If claims disagree on a fact, nothing is overwritten: the payment has several
   versions, and is held until a person overrules all but one.

3. `DISQUALIFICATIONS` sort out what is plainly no deposit to credit. Nobody is alerted, so one applies only if it
   applies to every version.

4. What is left may be held, for the reasons in `holds.py`. A conflict, a stopped subscription, a doubtful reversal or a
   person holds any transfer. `SUSPICIONS` hold only what could otherwise be credited, and one version is enough.

5. On a chain that has a node, a deposit also needs a log that backs it and no other: see `proofs.py`. Then it is
   creditable.

The result depends on the set of inputs, and not on their order, with two deliberate exceptions. While a conflict is
open, the first event's version is the one shown. And money that is known under two credit keys stays with the key
that was creditable first, since the app may have credited that one.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal

from msgspec.structs import replace

from wsctl.inbox.holds import PaymentHolds
from wsctl.inbox.model import Claim, Context, Transfer, WhyNot
from wsctl.inbox.payments import RANK, Payment, Version, payments_in, stage_rank
from wsctl.inbox.proofs import ChainProof, is_proof_waived
from wsctl.providers.amounts import trim


def decide(transfers: Sequence[Transfer], context: Context) -> list[Transfer]:
    """Returns decided copies. `transfers` must include all that share an id or a transaction with any of them."""
    return [transfer for payment in payments_in(transfers, context) for transfer in _decide_payment(payment)]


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
    to_treasury = version.entry is not None and version.entry.role == "treasury"
    return to_treasury and (version.sender in payment.context.ours_since or payment.is_also_outgoing(version))


DISQUALIFICATIONS: dict[WhyNot, Callable[[Version, Payment], bool]] = {
    "not_a_deposit": _is_no_deposit,
    "testnet": _is_testnet,
    "dust": _is_dust,
    "internal": _is_internal,
}


# The decision


def _decide_payment(payment: Payment) -> list[Transfer]:
    disqualified, owner, holds = _disqualification(payment), _owning_key(payment), PaymentHolds(payment)
    proof, log_owner = payment.proof, payment.proof and payment.proof.log_owner
    decided = [_with_facts(transfer, payment, owner) for transfer in payment.transfers]
    for transfer in decided:
        why_not: WhyNot | None = "not_final"
        if _is_final(transfer, payment):
            why_not = disqualified or ("duplicate" if transfer.duplicate_of else None)
        transfer.holds = holds.holds_on(transfer, why_not)
        if log_owner and not any(hold.code == "mined_twice" for hold in transfer.holds):
            why_not, transfer.duplicate_of = why_not or "duplicate", _owning_key(log_owner)
            transfer.holds = () if payment.is_finding else holds.holds_on(transfer, "duplicate")
        is_waiting = proof and proof.status == "waiting" and not is_proof_waived(payment, proof)
        transfer.why_not = why_not or ("held" if transfer.holds else "awaiting_chain" if is_waiting else None)
        transfer.claimed = transfer.claimed or transfer.creditable
        if proof or transfer.chain_status:
            needs_proof = disqualified in (None, "testnet") or (proof and proof.verdict)
            _note_proof(transfer, proof if needs_proof and transfer.state in ("pending", "final") else None)
    lead_transfer = lead(decided)
    lead_transfer.counted = not payment.rejected and not (log_owner and lead_transfer.duplicate_of)
    return decided


def _note_proof(transfer: Transfer, proof: ChainProof | None) -> None:
    transfer.chain_status = proof.status if proof else None
    transfer.chain_ref = proof.log.ref if proof and proof.log and proof.status == "verified" else None
    if proof is None or proof.status != "waiting":
        detail = proof.verdict.detail if proof and proof.verdict else None
    elif transfer.state == "pending":
        detail = "it is checked once its provider calls it final"
    elif isinstance(proof.claim, str):
        detail = f"it cannot be checked: {proof.claim}"
    else:
        if transfer.check_at is None:
            transfer.chain_detail, transfer.check_at = "the node has not been asked yet", 0
        return
    transfer.chain_detail, transfer.check_at, transfer.check_block = detail, None, None


def _is_final(transfer: Transfer, payment: Payment) -> bool:
    latest = payment.latest(transfer.claims)
    is_certain = payment.context.credit_confirmed or not latest.provisional
    return latest.state == "final" and is_certain and transfer.subscription_id not in payment.reverted_in


def _disqualification(payment: Payment) -> WhyNot | None:
    first, *others = payment.versions
    for code, applies in DISQUALIFICATIONS.items():
        if applies(first, payment) and all(applies(version, payment) for version in others):
            return code
    return "rejected" if payment.rejected else None


def _owning_key(payment: Payment) -> str:
    """The payment's credit key: one that has been creditable, or else the first that could be."""

    def preference(transfer: Transfer) -> tuple[object, ...]:
        is_late = any(claim.subscription != "active" for claim in transfer.claims)
        return not _is_final(transfer, payment), is_late

    if len(payment.transfers) == 1:
        return payment.transfers[0].credit_key
    claimed = (transfer for transfer in payment.transfers if transfer.claimed)
    return (next(claimed, None) or min(payment.transfers, key=preference)).credit_key


def lead(transfers: Sequence[Transfer]) -> Transfer:
    """The transfer that stands for its payment, in totals and in messages to the app."""
    if len(transfers) == 1:
        return transfers[0]
    return max(
        transfers, key=lambda t: (t.state == "reverted", t.creditable, bool(t.holds), not t.duplicate_of, RANK[t.state])
    )


def _with_facts(transfer: Transfer, payment: Payment, owner: str) -> Transfer:
    """A copy of the transfer with its state and facts filled in, ready to be decided."""
    version, facts, latest = payment.versions[0], payment.facts, payment.latest(transfer.claims)
    entry = version.entry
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
        sender=facts.sender or version.sender or None,
        tx_hash=facts.tx_hash,
        block_number=facts.block_number,
        block_hash=facts.block_hash,
        event_index=facts.event_index,
        reference=facts.customer or _reference(transfer, latest) or (entry.reference if entry else None),
        occurred_at=payment.occurred_at,
    )


def _reference(transfer: Transfer, latest: Claim) -> str | None:
    """The reference from the latest claim that has one."""
    if len(transfer.claims) == 1:
        return latest.reference
    return max(((stage_rank(c), c.reference) for c in transfer.claims if c.reference), default=(None, None))[1]
