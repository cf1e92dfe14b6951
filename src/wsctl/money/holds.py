"""Every reason for a person to look at a payment. There are three kinds, and they differ in what they do to a credit.

- A **stop** comes from the chain or from a person. It takes any credit back.
- A **doubt** comes from what the provider has said. It takes back a credit that the chain has not verified. A credit
  that the chain has verified stays, and the doubt is shown on it as a dispute.
- A **suspicion** comes from the profile's settings. It only keeps a credit from being made.

Each hold names its evidence in `causes`. When a person releases a payment, those causes are "lifted": they no longer
hold it, though new evidence still can.
"""

from collections.abc import Iterable

from wsctl.addresses import bare_hash, plain
from wsctl.money import ownership
from wsctl.money.claims import BOTH_OUTCOMES, disputed_fact
from wsctl.money.logs import may_be_one
from wsctl.money.model import AUTOMATIC, NOT_AT_PROVIDER, Hold, Ruling, Transfer
from wsctl.money.neighbours import ALONE, Neighbours, block_of, log_of
from wsctl.money.payments import Payment, has_activity_id, place_of
from wsctl.money.proof import Version
from wsctl.providers.events import fingerprint

REUSED_EVENT = "the same event came with other content"
STOPPED = "its subscription was stopped"
_MINED_WITHIN = 3600
"""Seconds by which a provider may announce a deposit before its block."""


def unlifted(holds: Iterable[Hold | None], payment: Payment) -> list[Hold]:
    """The holds that no release has lifted. If several checks report the same code and causes, only the
    first is kept."""
    found: dict[object, Hold] = {}
    for hold in filter(None, holds):
        if not (hold.causes and payment.lifted.issuperset(hold.causes)):
            found.setdefault((hold.code, hold.causes or hold.detail), hold)
    return [*found.values()]


# Stops


def contradiction(payment: Payment) -> list[Hold]:
    """Holds a payment that the chain contradicts. A person cannot release it. wsctl 0.2.0 allowed such a release, so a
    credit that was made that way is left alone."""
    verdict = payment.version.verdict
    if not verdict or verdict.status != "contradicted":
        return []
    if payment.credit and f"contradicted {fingerprint(verdict.claim)}" in payment.lifted:
        return []
    return [Hold("chain_mismatch", verdict.detail)]


def manual_holds(payment: Payment) -> list[Hold]:
    holds = [
        Hold("manual", held_by(ruling), (_cause(ruling),))
        for ruling in payment.rulings
        if ruling.action == "hold" and not _is_from_reconcile(ruling)
    ]
    if ruling := payment.outlived_rejection:
        detail = f"{ruling.actor} rejected other money under this id: {ruling.reason}"
        holds.append(Hold("reused_id", detail, (_cause(ruling),)))
    return holds


def held_by(ruling: Ruling) -> str:
    return f"{ruling.actor} held it: {ruling.reason}"


def inherited_holds(payment: Payment, neighbours: Neighbours) -> list[Hold]:
    """If a person has held or rejected the same money (transaction, token, address and amount) under another id, hold
    this payment too, so that a new id is no way round their decision. One that is credited already is left alone."""
    if neighbours is ALONE or payment.standing:
        return []
    holds = []
    for other, ruling in neighbours.rulings.get(payment.version.money, ()):
        # When two payments are held because only one can be real (`mined_twice`), rejecting one picks the other. So
        # that rejection does not hold a payment that had already arrived when it was made.
        chose_this = ruling.lifts and payment.transfers[0].first_received_at <= ruling.at
        is_lifted = ruling.action == "hold" and _cause(ruling) in other.lifted
        if other is not payment and not (is_lifted or chose_this):
            verb = "held" if ruling.action == "hold" else "rejected"
            detail = f"{ruling.actor} {verb} it as {other.transfers[0].id}: {ruling.reason}"
            holds.append(Hold("manual", detail, (_cause(ruling),)))
    return holds


def _cause(ruling: Ruling) -> str:
    return f"ruling {ruling.seq}"


def _is_from_reconcile(ruling: Ruling) -> bool:
    return (ruling.actor, ruling.reason) == (AUTOMATIC, NOT_AT_PROVIDER)


# Doubts about the events themselves. These hold any transfer, since nobody can tell what it really is.


def doubts(transfer: Transfer, payment: Payment) -> list[Hold | None]:
    return [
        _conflict(payment),
        _reused_event(payment),
        ownership.two_references(transfer, payment.upheld(transfer.claims), payment.context),
        _stopped_subscription(transfer, payment),
        _reverted(payment),
        *_unreadable_reversals(payment),
        *(_not_at_provider(payment) if payment.rulings else ()),
    ]


def is_settled_by_chain(hold: Hold, payment: Payment) -> bool:
    """Whether the chain has answered this doubt, so that it need not block the credit.

    The chain can show which of two conflicting events is right, and which block really has the transaction. It cannot
    show which customer the money belongs to.
    """
    if not payment.version.is_verified:
        return False
    if hold.code == "conflict" and hold.detail == payment.conflict != BOTH_OUTCOMES:
        return not disputed_fact([version.facts for version in payment.possible_versions])
    return hold.code == "mined_twice"


def _conflict(payment: Payment) -> Hold | None:
    return Hold("conflict", payment.conflict) if payment.conflict else None


def _reused_event(payment: Payment) -> Hold | None:
    if not (reused := payment.context.reused_events):
        return None
    digests = sorted({digest for claim in payment.claims for digest in reused.get((claim.event_id, claim.scope), ())})
    return Hold("conflict", REUSED_EVENT, tuple(f"event {digest}" for digest in digests)) if digests else None


def _stopped_subscription(transfer: Transfer, payment: Payment) -> Hold | None:
    """Holds a transfer that has an event from after its subscription was stopped. If an active subscription saw the
    same payment, it can still be credited through that one."""
    if not (late := [claim for claim in transfer.claims if claim.subscription != "active"]):
        return None
    causes = tuple(sorted(f"stopped {claim.key}" for claim in late))
    if any(claim.subscription == "stopped" for claim in late):
        return Hold("subscription_stopped", STOPPED, causes)
    detail = "its subscription may have been stopped since the backup: the next sync will check"
    return Hold("subscription_stopped", detail, causes) if not payment.standing else None


def _not_at_provider(payment: Payment) -> list[Hold]:
    rulings = (ruling for ruling in payment.rulings if ruling.action == "hold" and _is_from_reconcile(ruling))
    return [Hold("not_at_provider", NOT_AT_PROVIDER, (_cause(ruling),)) for ruling in rulings]


def _reverted(payment: Payment) -> Hold | None:
    if payment.is_backed and payment.state in ("reverted", "failed") and payment.conflict != BOTH_OUTCOMES:
        detail = f"the provider says that it is {payment.state}, and the chain still has it"
        return Hold("conflict", detail, (payment.state,))
    if payment.reverted_in and not payment.is_backed:
        return Hold("reverted_elsewhere", "another subscription saw it reverted")
    return None


def _unreadable_reversals(payment: Payment) -> list[Hold]:
    if not (by_name := payment.context.unreadable_reversals):
        return []
    names = {*(transfer.id for transfer in payment.transfers), *(claim.event_id for claim in payment.claims)}
    found = sorted({reversal for name in (*names, payment.version.tx) for reversal in by_name.get(name, ())})
    return [
        Hold("unreadable_reversal", f"a reversal of it is in quarantine: {event_id}", (f"reversal {digest}",))
        for event_id, digest in found
    ]


# Doubts that other transfers raise. These hold only a deposit that could otherwise be credited.


def clashes(payment: Payment, neighbours: Neighbours) -> list[Hold | None]:
    if neighbours is ALONE:
        return []
    checks = (_also_outgoing,) if payment.is_finding or not payment.basis else _CLASHES
    versions = [payment.version] if payment.credit else payment.versions
    return [check(v, payment, neighbours) for check in checks for v in versions if v.tx == payment.version.tx]


def claimed_for_another(transfer: Transfer, payment: Payment, neighbours: Neighbours) -> Hold | None:
    """Holds a deposit if another id claims the same on-chain transfer for a different customer. Only one of them is
    credited in any case, but the first to arrive may be a forgery that names the wrong customer."""
    version, context = payment.version, payment.context
    rivals = neighbours.verified.get(version.money, ()) if version.verdict and len(version.verdict.matches) == 1 else ()
    if len(rivals) < 2 or payment.named_reference or context.subscriptions.get(transfer.subscription_id):
        return None
    ours = payment.credit.reference if payment.credit else transfer.reference
    for other in () if ownership.is_in_book_as(ours, version, context) else rivals:
        theirs = other.providers_reference(other.transfers[0])
        if other is not payment and ours and theirs not in (None, ours):
            detail = f"it is {ours}'s, and {other.transfers[0].id} says that the same log is {theirs}'s"
            return Hold("not_our_address", detail, (f"rival {theirs}",))
    return None


def unannounced(payment: Payment, neighbours: Neighbours) -> Hold:
    """The hold on a payment that only a scan of the chain has found.

    If the provider reported the same money as reverted or failed, that is a further cause for a person to release: the
    provider may know something that the chain cannot show, such as a refund.
    """
    detail, causes = "the chain has this payment, and no provider has announced it", ["unannounced"]
    for other in neighbours.unsettled.get(payment.version.money, ()):
        name = other.transfers[0].id
        if other.state in ("reverted", "failed"):
            if _may_share_a_block(other, payment):
                detail = f"the chain has this payment, and the provider says that it is {other.state}, as {name}"
                causes.append(f"{other.state} {other.transfers[0].credit_key}")
        elif len(causes) == 1:
            word = "pending" if other.state == "pending" else "no final deposit"
            detail = f"the chain has this payment as final, and the provider still has it as {word}, as {name}"
    return Hold("unannounced", detail, tuple(causes))


def _may_share_a_block(one: Payment, other: Payment) -> bool:
    hashes = one.version.facts.block_hash, other.version.facts.block_hash
    return len({bare_hash(block_hash) for block_hash in hashes if block_hash}) < 2


def is_also_outgoing(version: Version, neighbours: Neighbours) -> bool:
    return not neighbours.outgoing.isdisjoint([log_of(version), (version.facts.network, version.address)])


def _also_outgoing(version: Version, payment: Payment, neighbours: Neighbours) -> Hold | None:
    return _own_sender("it is also an outgoing transfer of yours") if is_also_outgoing(version, neighbours) else None


def _reverted_under_another_id(version: Version, payment: Payment, neighbours: Neighbours) -> Hold | None:
    """Holds a deposit if the same log, in the same block, was reported as reverted under another id.

    A reverted block can return to the chain. That is believed only if the provider gave each of the two its own
    activity id (an id for the transfer, apart from the ids of its events).
    """
    place, unsettled = place_of(version.facts), neighbours.unsettled.get(version.money, ())
    reverted = [other for other in unsettled if other.reverted_in and place and place_of(other.version.facts) == place]
    for other in sorted(reverted, key=lambda other: other.transfers[0].id):
        if other is not payment and not (has_activity_id(payment.transfers) and has_activity_id(other.transfers)):
            causes = (f"reverted {len(reverted)} times",)
            return Hold("conflict", f"the same log was reverted as {other.transfers[0].id}", causes)
    return None


def _in_two_blocks(version: Version, payment: Payment, neighbours: Neighbours) -> Hold | None:
    """Holds a deposit whose transaction is also reported as final in another block, since only one block can have it. A
    deposit that the chain has verified is not held."""
    if version.is_verified or not (others := _in_other_blocks(version, payment, neighbours)):
        return None
    block = min(others)
    detail = f"its transaction is also final in block {block.split()[0]}, as {others[block][0].transfers[0].id}"
    return Hold("mined_twice", detail, tuple(f"block {block}" for block in sorted(others)))


def _in_other_blocks(version: Version, payment: Payment, neighbours: Neighbours) -> dict[str, list[Payment]]:
    ours = block_of(version.facts)
    return {
        block: found
        for (network, block), found in neighbours.in_block.items()
        if ours and network == version.facts.network and block != ours and found != [payment]
    }


def _under_two_ids(version: Version, payment: Payment, neighbours: Neighbours) -> Hold | None:
    if len(found := neighbours.on_log.get(log_of(version), {})) < 2:
        return None
    keys = sorted(other.transfers[0].credit_key for other in found)
    ids = sorted({other.transfers[0].id for other in found})
    named = f"as {' and '.join(ids[:3])}" if len(ids) > 1 else "at several addresses"
    return Hold("mined_twice", f"one log on the chain is final {named}", (f"log {fingerprint(keys)}",))


_CLASHES = (_also_outgoing, _reverted_under_another_id, _in_two_blocks, _under_two_ids)


def released_rival(payment: Payment, neighbours: Neighbours) -> Payment | None:
    """The other payment in a `mined_twice` hold, if a person has already released that one."""
    rivals = [other for found in _in_other_blocks(payment.version, payment, neighbours).values() for other in found]
    rivals += neighbours.on_log.get(log_of(payment.version), ())
    released = (other for other in rivals if any(cause.startswith(("block ", "log ")) for cause in other.lifted))
    return next((other for other in released if other is not payment), None)


# Suspicions


def suspicions(payment: Payment, sender: str) -> list[Hold | None]:
    """`sender` is the one that the chain shows, if it has been asked."""
    version, versions = payment.version, payment.possible_versions
    holds = [check(other) for check in (_wrong_token, _inconsistent, _unknown_amount) for other in versions]
    since = payment.context.ours_since.get(sender)
    if since is not None and since <= payment.transfers[0].first_received_at and sender != version.address:
        holds.append(_own_sender(f"it comes from {sender}, which is an address of yours"))
    elif sender and sender == version.address:
        holds.append(Hold("inconsistent", f"its sender is also its recipient, {sender}", ("parties",)))
    return holds


def like_a_credit(transfer: Transfer, payment: Payment) -> Hold | None:
    """If one of two deposits has no hash, nothing shows whether they are the same money."""
    if not payment.context.lookalikes or payment.basis in (None, "person"):
        return None

    def is_like(credit: Transfer) -> bool:
        if transfer.tx_hash:  # What was paid long after the other deposit was announced is other money.
            is_candidate = not credit.tx_hash and payment.paid_at <= credit.first_received_at + _MINED_WITHIN
        else:
            is_candidate = bool(credit.tx_hash)
        return is_candidate and may_be_one(transfer, credit)

    if not (found := [*filter(is_like, payment.context.lookalikes)]):
        return None
    detail = f"it may be the credit {found[0].id}, since one of the two has no hash"
    return Hold("mined_twice", detail, tuple(f"like {credit.credit_key}" for credit in found))


def _wrong_token(version: Version) -> Hold | None:
    facts, asset = version.facts, version.asset
    if facts.contract and asset.contract and plain(facts.contract) != plain(asset.contract):
        detail = (
            f"another token: its contract is {plain(facts.contract)}, but that of {asset.asset} is {asset.contract}"
        )
    elif None not in (facts.decimals, asset.decimals) and facts.decimals != asset.decimals:
        detail = f"it has {facts.decimals} decimals, but {asset.asset} has {asset.decimals}"
    elif asset.decimals is not None and version.amount and version.amount_raw is None:
        detail = f"its amount has more than the {asset.decimals} decimals of {asset.asset}"
    else:
        return None
    seen = fingerprint(plain(facts.contract or ""), facts.decimals, asset.contract, asset.decimals)
    return Hold("wrong_token", detail, (f"token {seen}",))


def _inconsistent(version: Version) -> Hold | None:
    facts = version.facts
    if facts.recipient is not None and not (facts.recipient and facts.sender):
        detail = "it does not name both its sender and its recipient"
    elif facts.recipient is not None and plain(facts.recipient) != version.address:
        detail = f"another recipient: it went to {plain(facts.recipient)}, not to the watched address {version.address}"
    else:
        return None
    return Hold("inconsistent", detail, ("parties",))


def _unknown_amount(version: Version) -> Hold | None:
    if version.amount is None and version.amount_raw is None:
        return Hold("unknown_amount", "its amount is not known")
    return Hold("unknown_amount", "its asset is not known") if version.facts.asset is None else None


def _own_sender(detail: str) -> Hold:
    return Hold("own_sender", f"a sweep, or a withdrawal to another customer: {detail}", ("sender",))
