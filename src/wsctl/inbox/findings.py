"""Findings: payments that a scan saw on the chain and that the inbox lacks.

Each becomes a transfer named after its log. If a provider announces the same money later, only one of the two counts.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from wsctl import clock
from wsctl.addresses import bare_hash, plain
from wsctl.grouping import grouped
from wsctl.inbox import verdicts
from wsctl.inbox.batch import Batch, assets_of
from wsctl.inbox.model import Inbox
from wsctl.inbox.repository import addresses, waiting
from wsctl.money.assets import ANY_NETWORK
from wsctl.money.chain import ScannedTransfer
from wsctl.money.judging import Block, Evidence, PaymentClaim, Receipt, TokenLog, Verdict, judge, log_ref
from wsctl.money.model import CHAIN_SCAN, Claim, Transfer
from wsctl.providers.events import Facts
from wsctl.providers.provider import Asset

Tokens = Mapping[str, Asset]
"""The assets of one chain, by contract."""


def tokens_on(inbox: Inbox, chain: str) -> Tokens:
    found = sorted(assets_of(inbox).listed(), key=lambda asset: asset.network != ANY_NETWORK)
    return {plain(asset.contract): asset for asset in found if asset.chain == chain and asset.contract}


def unexplained(
    inbox: Inbox, chain: str, sightings: Sequence[ScannedTransfer]
) -> tuple[list[ScannedTransfer], set[str]]:
    """The token transfers that a scan saw and that no verified transfer in the inbox accounts for. Also returns the
    hashes of those transactions that a provider still calls pending."""
    assets, refs, pending = assets_of(inbox), dict[tuple[object, ...], set[str]](), set[str]()
    for known in waiting.announced(inbox.db, chain, {sighting.tx_hash for sighting in sightings}):
        if known.state == "pending":
            pending.add(bare_hash(known.tx_hash))
        elif known.chain_ref:
            contract = plain(assets.find(known.network, known.asset).contract or "")
            money = bare_hash(known.tx_hash), contract, plain(known.address or ""), known.amount_raw
            refs.setdefault(money, set()).add(known.chain_ref)
    left = [
        sighting
        for sighting, count in Counter(sightings).items()
        if count > len(refs.get((sighting.tx_hash, sighting.contract, sighting.recipient, sighting.amount_raw), ()))
    ]
    return left, pending


def logs_behind(sighting: ScannedTransfer, evidence: Evidence) -> list[tuple[Receipt, Block, TokenLog]]:
    """The logs that match a transfer which the scan saw, each with its receipt and block. The node itself reported that
    transfer, so an empty list means that the node's answers are incomplete, not that it never happened."""
    receipt = evidence.receipts[sighting.tx_hash]
    if not isinstance(receipt, Receipt) or not receipt.succeeded or not (block := evidence.final_block_of(receipt)):
        return []
    wanted = sighting.contract, sighting.recipient, sighting.amount_raw
    return [(receipt, block, log) for log in receipt.logs if (log.contract, log.recipient, log.amount_raw) == wanted]


def store(inbox: Inbox, chain: str, sightings: Collection[ScannedTransfer], evidence: Evidence) -> list[Transfer]:
    """Store the findings in the caller's transaction, and return them."""
    batch, now, tokens = Batch(inbox), clock.now(), tokens_on(inbox, chain)
    batch.load(hashes=[sighting.tx_hash for sighting in sightings])
    _verify_announced(batch, chain, evidence, now)
    decision = batch.decide()
    taken = {t.id if t.subscription_id == CHAIN_SCAN else t.chain_ref for t in decision.transfers}
    references = _references(inbox, {sighting.recipient for sighting in sightings})
    for sighting in sightings:
        for receipt, block, log in logs_behind(sighting, evidence) if sighting.contract in tokens else ():
            if (ref := log_ref(chain, receipt, log)) not in taken and log.sender != log.recipient:
                claim = _claim(tokens[log.contract], receipt, block, log, references.get(log.recipient))
                in_block = replace(chain_claim_of(chain, sighting), block_number=block.number, block_hash=block.hash)
                verdict = judge(in_block, evidence)
                assert isinstance(verdict, Verdict)
                verdict = replace(verdict, reached_at=now)
                finding = Transfer(ref, CHAIN_SCAN, f"chain:{ref}", now, verdicts=(verdict,), claims=(claim,))
                batch.transfers[ref, CHAIN_SCAN] = finding
                batch.note_news(finding.credit_key, now)
    if len(batch.transfers) > len(decision.transfers):
        decision = batch.decide()
    batch.save(decision)
    return [transfer for transfer in decision.transfers if transfer.seq is None]


def _verify_announced(batch: Batch, chain: str, evidence: Evidence, now: float) -> None:
    """Verify announced deposits first, so that their logs are not also stored as findings."""
    found: dict[str, list[Verdict]] = {}
    for payment in batch.payments() if batch.transfers else ():
        for claim in verdicts.claims_of(payment, chain) if not payment.version.is_verified else ():
            verdict = judge(claim, evidence) if evidence.covers(claim) else None
            if isinstance(verdict, Verdict):
                found.setdefault(payment.credit_key, []).append(verdict)
    verdicts.add(batch, found, now)


def chain_claim_of(chain: str, sighting: ScannedTransfer) -> PaymentClaim:
    money = sighting.tx_hash, sighting.contract, sighting.recipient, sighting.amount_raw
    return PaymentClaim(chain, *money, sighting.block_number, None)


def _claim(asset: Asset, receipt: Receipt, block: Block, log: TokenLog, reference: str | None) -> Claim:
    facts = Facts(
        direction="in",
        kind="transfer",
        amount_raw=log.amount_raw,
        asset=asset.asset,
        network=None if asset.network == ANY_NETWORK else asset.network,
        contract=log.contract,
        address=log.recipient,
        sender=log.sender,
        tx_hash=receipt.tx_hash,
        block_number=block.number,
        block_hash=f"0x{block.hash}" if receipt.tx_hash.startswith("0x") else block.hash,
        event_index=log.index,
    )
    no_event = "", "", ""
    return Claim(*no_event, "final", "unannounced", 0, False, facts, reference=reference, occurred_at=block.time)


def _references(inbox: Inbox, recipients: Collection[str]) -> dict[str, str]:
    """The reference of each address whose subscriptions all give the same one."""
    references = {}
    for address, watches in grouped(addresses.watches_at(inbox.db, recipients), lambda watch: watch.address).items():
        if watches[0].reference and all(watch.reference == watches[0].reference for watch in watches):
            references[address] = watches[0].reference
    return references
