"""What the chain's verdicts mean for payments: whether each is proved, and which log backs it. This is pure code.

A log backs one credit. Where several payments claim it, it stays with one that has been creditable, since the app may
have credited that one. Otherwise a provider's transfer goes before a scan's, and an earlier before a later.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import inf
from typing import TYPE_CHECKING

from msgspec import Struct

from wsctl.addresses import bare_hash, plain
from wsctl.chains.judging import ChainStatus, Match, PaymentClaim, Verdict
from wsctl.grouping import grouped
from wsctl.inbox.model import Transfer
from wsctl.providers.events import Facts, fingerprint
from wsctl.providers.provider import Asset

if TYPE_CHECKING:
    from wsctl.inbox.payments import Payment

Money = tuple[str, ...]  # chain, transaction, contract, address and amount
_is_hash = re.compile(r"[0-9a-f]{64}").fullmatch


def claim_on_chain(facts: Facts | Transfer, asset: Asset, amount_raw: str | None) -> PaymentClaim | str:
    """What the chain must show, or else why it cannot be asked."""
    if not facts.tx_hash:
        return "the provider gives no transaction hash"
    if not _is_hash(tx_hash := bare_hash(facts.tx_hash)):
        return "its transaction hash is not 64 hex digits"
    if not (asset.chain and asset.contract):
        return "its asset has no contract: native coins are not checked, and a token needs `assets set --contract`"
    if not facts.address:
        return "the provider gives no address"
    if amount_raw is None:
        return "its amount in smallest units is not known: see `assets set --decimals`"
    block_hash = bare_hash(facts.block_hash) if facts.block_hash else None
    contract, address = plain(asset.contract), plain(facts.address)
    return PaymentClaim(asset.chain, tx_hash, contract, address, amount_raw, facts.block_number, block_hash)


class ChainProof(Struct, gc=False):
    """Where an incoming payment stands with its chain."""

    claim: PaymentClaim | str
    status: ChainStatus | None
    """None if it needs no verdict: its chain has no node, or it was creditable before the node was added."""
    verdict: Verdict | None
    log: Match | None = None
    log_owner: Payment | None = None
    """The payment that `log` backs, if that is another one."""
    rivals: Sequence[Payment] = ()
    """All payments that claim this amount at this address in this transaction, whatever their state."""

    @property
    def cause(self) -> str:
        """What a release lifts. It includes the status, so releasing a wait does not lift a later contradiction."""
        return f"{self.status} {fingerprint(self.claim)}"


def proof_of(payment: Payment) -> ChainProof:
    version, transfers = payment.versions[0], payment.transfers
    claim = claim_on_chain(version.facts, version.asset, version.amount_raw)
    verdicts = [transfer.verdict for transfer in transfers if transfer.verdict]
    for verdict in verdicts:
        if isinstance(claim, PaymentClaim) and verdict.answers(claim):
            return ChainProof(claim, verdict.status, verdict)
    if version.asset.chain not in payment.context.nodes:
        # With no node to ask again, the last verdict stands even if the asset has been changed.
        if verdicts:
            return ChainProof(verdicts[0].claim, verdicts[0].status, verdicts[0])
        return ChainProof(claim, None, None)
    predates_node = payment.was_creditable and not any(transfer.chain_status for transfer in transfers)
    return ChainProof(claim, None if predates_node else "waiting", None)


def is_unproved(payment: Payment) -> bool:
    """Not verified, not released, and never creditable. It may be forged, so it must not affect other payments."""
    proof = payment.proof
    if proof is None or proof.status in (None, "verified") or payment.was_creditable:
        return False
    return not is_proof_waived(payment, proof)


def is_proof_waived(payment: Payment, proof: ChainProof) -> bool:
    return bool(payment.lifted) and proof.cause in payment.lifted


def share_logs(payments: Sequence[Payment]) -> None:
    """Give each payment its log, and each log its one owner."""
    logs: dict[Money, dict[str, Match]] = {}
    for payment in payments:
        for transfer in payment.transfers:
            if transfer.verdict and transfer.verdict.matches:
                logs.setdefault(transfer.verdict.claim.money, {}).update({m.ref: m for m in transfer.verdict.matches})
    if not logs:
        return
    for payment in payments:
        if payment.proof is None and payment.facts.direction == "in":  # its node has been removed
            payment.proof = proof_of(payment)
    proofs = [(payment, payment.proof) for payment in payments if payment.proof]
    for money, claimants in grouped(proofs, lambda pair: _money_of(*pair, logs)).items():
        if money in logs:
            _share([*logs[money].values()], claimants)


def _money_of(payment: Payment, proof: ChainProof, logs: dict[Money, dict[str, Match]]) -> Money:
    """A claim that is credited unverified is matched to whatever its transaction really paid to that address."""
    if isinstance(claim := proof.claim, PaymentClaim) and (claim.money in logs or proof.status != "contradicted"):
        return claim.money
    if is_unproved(payment):
        return ()
    version = payment.versions[0]
    where = version.asset.chain, payment.tx, version.address
    for money in sorted(logs):
        chain, tx_hash, _contract, address, _amount = money
        if (chain, tx_hash, address) == where:
            return money
    return ()


def _share(logs: list[Match], claimants: list[tuple[Payment, ChainProof]]) -> None:
    if len(claimants) > 1:
        claimants.sort(key=lambda pair: _precedence(pair[0]))
        rivals = [payment for payment, _ in claimants]
        for _, proof in claimants:
            proof.rivals = rivals
    by_ref, by_index = {log.ref: log for log in logs}, {log.index: log for log in logs}
    unclaimed = by_ref.copy()
    owners: dict[str, Payment] = {}
    for payment, proof in claimants:
        if not _takes_a_log(payment, proof):
            continue
        first = payment.transfers[0]
        # The index is only a preference, since a few nodes count it in their own way.
        log = by_ref.get(first.chain_ref or "") or by_index.get(payment.facts.event_index or 0, logs[0])
        if unclaimed and not payment.is_finding:
            log = unclaimed.pop(log.ref if log.ref in unclaimed else next(iter(unclaimed)))
        proof.log, payment.versions[0].sender = log, log.sender
        if (owner := owners.setdefault(log.ref, payment)) is not payment:
            proof.log_owner = owner


def _takes_a_log(payment: Payment, proof: ChainProof) -> bool:
    if payment.state != "final" or not (payment.was_creditable or payment.is_definite_deposit):
        return False
    return proof.status == "verified" if payment.rejected else not is_unproved(payment)


def _precedence(payment: Payment) -> tuple[object, ...]:
    first = payment.transfers[0]
    return (
        payment.rejected or not payment.was_creditable,
        payment.rejected or not any(transfer.creditable for transfer in payment.transfers),
        payment.is_finding,
        payment.rejected,
        not payment.lifted,
        first.first_received_at,
        first.seq or inf,
    )
