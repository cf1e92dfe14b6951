"""Rule 4: a log is paid once. A log is the record of one token transfer in a transaction's receipt.

Each log is given to one payment, its owner. Any other payment that claims it is a duplicate, and is not credited.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from wsctl.addresses import bare_hash, plain
from wsctl.grouping import grouped
from wsctl.money.judging import Match, without_chain
from wsctl.money.model import CHAIN_SCAN, Transfer
from wsctl.money.neighbours import is_definite_deposit
from wsctl.money.payments import Payment, arrival
from wsctl.providers.amounts import trim

_Paid = tuple[str, str, str, str]
"""`Money` without the chain, since an operator may have given one chain two names."""


class Share(NamedTuple):
    log: Match
    owner: Payment


def share_logs(payments: Sequence[Payment], is_creditable: Callable[[Payment, Match], bool]) -> dict[Payment, Share]:
    """The log of each payment that has one, and whom that log pays."""
    logs: dict[_Paid, dict[int, Match]] = {}
    # Credited payments go last, so that a log keeps the name under which it was credited.
    for payment in sorted(payments, key=lambda payment: payment.standing is not None):
        for verdict in payment.verdicts:
            if verdict.matches:
                logs.setdefault(verdict.claim.money[1:], {}).update({_position(m.ref): m for m in verdict.matches})
    shares: dict[Payment, Share] = {}
    if logs:
        verified = [payment.version for payment in payments if payment.version.is_verified]
        really = {version.money_as_claimed: version.money for version in verified if len(verified) < len(payments)}

        def paid_to(payment: Payment) -> _Paid:
            version = payment.version
            paid = (version.money if version.is_verified else really.get(version.money_as_claimed, version.money))[1:]
            if payment.credit and version.is_contradicted and paid not in logs:
                # wsctl 0.2.0 let a person credit a deposit that the chain contradicts. Match that credit to what its
                # transaction really paid the address, so that the real payment is not credited as well.
                return min((other for other in logs if other[::2] == (version.tx, version.address)), default=paid)
            return paid

        for paid, claimants in grouped(filter(_takes_a_log, payments), paid_to).items():
            if paid in logs:
                shares |= _share(logs[paid], claimants, is_creditable)
    return shares


def _position(ref: str) -> int:
    return int(without_chain(ref)[1])


def _takes_a_log(payment: Payment) -> bool:
    """Whether the payment competes for a log. A log that no payment takes is reported by the chain scan
    as unannounced."""
    if payment.rejected and (payment.conflict or any(map(payment.misfit, payment.transfers))):
        return False  # the person may have rejected a forgery, and never seen the true event under the same id
    if payment.credit or payment.is_backed:
        return True
    if payment.version.is_contradicted:
        return False
    is_deposit = payment.state == "final" and payment.version.facts.direction == "in" and is_definite_deposit(payment)
    return is_deposit and (_has_proof(payment) or not payment.version.can_ask) and payment.fits


def _has_proof(payment: Payment) -> bool:
    return payment.version.is_verified or payment.basis is not None


def _precedence(payment: Payment) -> tuple[object, ...]:
    """The order in which payments get to pick a log. Credited ones go first, then those that have proof, then a
    provider's before one that only a scan found, then those not rejected, those once credited, and the earliest."""
    standing = payment.standing
    return (
        not (standing and standing.chain_ref),
        standing is None,
        not _has_proof(payment),
        payment.is_finding,
        payment.rejected,
        payment.last_credit is None,
        arrival(payment.transfers[0]),
    )


def _share(
    logs: dict[int, Match], claimants: list[Payment], is_creditable: Callable[[Payment, Match], bool]
) -> dict[Payment, Share]:
    """A transaction may pay one address the same amount several times, so there may be several logs."""
    if len(claimants) == len(logs) == 1 and claimants[0].version.is_verified:
        return {claimants[0]: Share(next(iter(logs.values())), claimants[0])}
    claimants.sort(key=_precedence)
    by_index = {log.index: log for log in logs.values()}
    free, owners, shares = logs.copy(), dict[int, Payment](), dict[Payment, Share]()

    def log_for(payment: Payment) -> Match:
        """The log to give this payment. One that a scan found always gets the log that it is named after. Any other
        prefers the log that it was credited for, or the one at its event index, and else takes any that is free, since
        some nodes number logs their own way."""
        ref = payment.transfers[0].id if payment.is_finding else payment.standing and payment.standing.chain_ref
        wanted = (ref and logs.get(_position(ref))) or by_index.get(payment.version.facts.event_index or 0)
        if wanted and (_position(wanted.ref) in free or payment.is_finding or not free):
            return wanted
        return next(iter((free or logs).values()))

    def give(payment: Payment, log: Match) -> None:
        free.pop(_position(log.ref), None)
        shares[payment] = Share(log, owners.setdefault(_position(log.ref), payment))

    # A claim that is held may be forged, so it must not keep the log from one that can be credited.
    for payment in claimants if len(claimants) > 1 else ():
        if is_creditable(payment, log := log_for(payment)):
            give(payment, log)
    for payment in claimants:
        # A payment without proof may not use up a free log. If none is free, it is marked as a duplicate.
        if payment not in shares and (_has_proof(payment) or not free):
            give(payment, log_for(payment))
    return shares


def may_be_one(new: Transfer, credited: Transfer) -> bool:
    """Whether a new credit could pay again what another credit key has paid, because no log tells the two apart."""
    pair = new, credited
    if new.credit_key == credited.credit_key or all(transfer.chain_ref for transfer in pair):
        return False
    if any(len({*filter(None, values)}) > 1 for values in zip(*map(_destination, pair), strict=True)):
        return False
    hashes = {bare_hash(transfer.tx_hash or "") for transfer in pair}
    if len(hashes) == 1 and new.tx_hash:
        return None in (new.event_index, credited.event_index) or new.event_index == credited.event_index
    return "" in hashes or any(transfer.subscription_id == CHAIN_SCAN for transfer in pair)


def _destination(transfer: Transfer) -> tuple[str | None, ...]:
    return plain(transfer.address or ""), trim(transfer.amount or ""), transfer.symbol
