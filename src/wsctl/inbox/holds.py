"""What holds a transfer for a person: step 4 of `rules.py`. This is pure code.

A release lifts the causes of the holds that it showed. A hold with no causes ends only if its evidence changes.
"""

from wsctl.addresses import bare_hash, plain
from wsctl.inbox.model import AUTOMATIC, NOT_AT_PROVIDER, Hold, Ruling, Transfer, WhyNot
from wsctl.inbox.payments import Payment, Version, block_of, has_activity_id, logs_of, place_of
from wsctl.inbox.proofs import ChainProof, is_unproved
from wsctl.providers.events import fingerprint

REUSED_ID = "the same event came with other content"
STOPPED = "its subscription was stopped"


class PaymentHolds:
    """The holds on one payment, gathered once for all of its transfers."""

    def __init__(self, payment: Payment) -> None:
        self._payment = payment
        self._conflicts, self._reversals = _conflicts(payment), _unreadable_reversals(payment)
        checks = SUSPICIONS + (() if payment.is_finding or is_unproved(payment) else DOUBLE_CLAIMS)
        self._suspicions = [hold for check in checks for v in payment.versions if (hold := check(v, payment))]
        self._chain_holds = _chain_holds(payment, payment.proof) if payment.proof else []
        self._manual = [_manual_hold(ruling) for ruling in payment.rulings if ruling.action == "hold"]

    def holds_on(self, transfer: Transfer, why_not: WhyNot | None) -> tuple[Hold, ...]:
        """`why_not` is the reason, if any, why the transfer is not creditable even without a hold."""
        payment = self._payment
        holds = self._conflicts + _subscription_holds(transfer, payment) + self._reversals
        holds += self._chain_holds if why_not in (None, "testnet") else []
        holds += ([] if why_not else self._suspicions) + self._manual
        # Once the money is reverted or rejected, nothing is left for a person to decide.
        if not holds or transfer.state == "reverted" or payment.rejected:
            return ()
        return tuple(hold for hold in dict.fromkeys(holds) if not _is_lifted(hold, payment))


def _is_lifted(hold: Hold, payment: Payment) -> bool:
    return bool(hold.causes) and payment.lifted.issuperset(hold.causes)


def _conflicts(payment: Payment) -> list[Hold]:
    holds = [Hold("conflict", payment.conflict)] if payment.conflict else []
    if reused := payment.context.reused_events:
        digests = {digest for claim in payment.claims for digest in reused.get((claim.event_id, claim.scope), ())}
        if digests:
            holds.append(Hold("conflict", REUSED_ID, tuple(f"event {digest}" for digest in sorted(digests))))
    return holds


def _subscription_holds(transfer: Transfer, payment: Payment) -> list[Hold]:
    """A stopped subscription holds only its own transfer, so an active one may still credit the payment."""
    holds = []
    if late := [claim for claim in transfer.claims if claim.subscription != "active"]:
        is_known = any(claim.subscription == "stopped" for claim in late)
        detail = "its subscription may have been stopped since the backup: the next sync will check"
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
    """A reverted block can return to the chain, but only two different activity ids show that it did."""
    reverted = payment.neighbours.reverted.get(place_of(version.facts), ()) if payment.neighbours else ()
    for other in reverted:
        if other is not payment and not (has_activity_id(payment.transfers) and has_activity_id(other.transfers)):
            causes = (f"reverted {len(reverted)} times",)
            return Hold("conflict", f"the same log was reverted as {other.transfers[0].id}", causes)
    return None


def _wrong_token(version: Version, payment: Payment) -> Hold | None:
    facts, asset = version.facts, version.asset
    if facts.contract and asset.contract and plain(facts.contract) != plain(asset.contract):
        detail = f"its contract is {plain(facts.contract)}, but that of {asset.asset} is {asset.contract}"
    elif None not in (facts.decimals, asset.decimals) and facts.decimals != asset.decimals:
        detail = f"it has {facts.decimals} decimals, but {asset.asset} has {asset.decimals}"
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
        detail = f"it went to {plain(facts.recipient)}, not to the watched address {address}"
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
        return Hold("unknown_amount", "its asset has a minimum amount, but no decimals to compare it by", ("minimum",))
    return None


def _own_sender(version: Version, payment: Payment) -> Hold | None:
    sender = version.sender
    since = payment.context.ours_since.get(sender)
    if since is not None and since <= payment.transfers[0].first_received_at and sender != version.address:
        detail = f"it comes from {sender}, which is an address of yours"
    elif payment.is_also_outgoing(version):
        detail = "it is also an outgoing transfer of yours"
    else:
        return None
    return Hold("own_sender", f"{detail}: a sweep, or a withdrawal to another customer", ("sender",))


def _in_two_blocks(version: Version, payment: Payment) -> Hold | None:
    """This does not apply once the chain has shown which log backs the payment."""
    if not payment.neighbours or (payment.proof and payment.proof.log) or not (ours := block_of(version.facts)):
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


SUSPICIONS = (_wrong_token, _inconsistent, _unknown_amount, _own_sender)
DOUBLE_CLAIMS = (_reverted_under_another_id, _in_two_blocks, _under_two_ids)
"""These compare one payment with another. A payment that `is_unproved` takes no part."""


def released_rival(payment: Payment) -> Payment | None:
    """The other payment in a `mined_twice` hold, if a person has already released that one."""
    if not (neighbours := payment.neighbours):
        return None
    blocks = neighbours.blocks.get((payment.facts.network, payment.tx), {})
    rivals = [other for block, found in blocks.items() if block != block_of(payment.facts) for other in found]
    rivals += [other for log in logs_of(payment, payment.facts) for other in neighbours.deposits.get(log, ())]
    released = (other for other in rivals if any(cause.startswith(("block ", "log ")) for cause in other.lifted))
    return next((other for other in released if other is not payment), None)


def _manual_hold(ruling: Ruling) -> Hold:
    causes = (f"ruling {ruling.seq}",)
    if (ruling.actor, ruling.reason) == (AUTOMATIC, NOT_AT_PROVIDER):
        return Hold("not_at_provider", NOT_AT_PROVIDER, causes)
    return Hold("manual", f"{ruling.actor} held it: {ruling.reason}", causes)


def _chain_holds(payment: Payment, proof: ChainProof) -> list[Hold]:
    if proof.verdict and proof.status == "contradicted":
        return [Hold("chain_mismatch", proof.verdict.detail, (proof.cause,))]
    if payment.is_finding:
        return [_unannounced(payment, proof)]
    sharing = (other for other in proof.rivals if other is not payment and other.proof and other.proof.log == proof.log)
    return [hold for other in sharing if proof.log for hold in _inherited_holds(other)]


def _unannounced(payment: Payment, proof: ChainProof) -> Hold:
    """If a provider took this payment back, it may know something that the log cannot show, such as a refund."""
    detail, causes = "the chain has this payment, and no provider has announced it", ["unannounced"]
    for other in proof.rivals:
        name = other.transfers[0].id
        if other.state in ("reverted", "failed") and _may_share_a_block(other, payment):
            detail = f"the chain has this payment, and the provider says that it is {other.state}, as {name}"
            causes.append(f"{other.state} {other.transfers[0].credit_key}")
        elif (other.state == "pending" or not other.is_definite_deposit) and len(causes) == 1:
            word = "pending" if other.state == "pending" else "no final deposit"
            detail = f"the chain has this payment as final, and the provider still has it as {word}, as {name}"
    return Hold("unannounced", detail, tuple(causes))


def _may_share_a_block(one: Payment, other: Payment) -> bool:
    hashes = one.facts.block_hash, other.facts.block_hash
    return len({bare_hash(block_hash) for block_hash in hashes if block_hash}) < 2


def _inherited_holds(other: Payment) -> list[Hold]:
    """A person's hold or rejection still stands when the same log is claimed under another id.

    A rejection that lifts a `mined_twice` is left out, since it was a choice of the other payment.
    """
    holds = []
    for ruling in other.rulings:
        verb, cause = {"hold": "held", "reject": "rejected"}.get(ruling.action), f"ruling {ruling.seq}"
        if verb and not ruling.lifts and ruling.actor != AUTOMATIC and cause not in other.lifted:
            detail = f"{ruling.actor} {verb} it as {other.transfers[0].id}: {ruling.reason}"
            holds.append(Hold("manual", detail, (cause,)))
    return holds
