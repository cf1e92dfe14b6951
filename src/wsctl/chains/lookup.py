"""What a transaction paid, from the chain alone, beside what the inbox has of it."""

from collections.abc import Sequence

from msgspec import Struct

from wsctl.addresses import bare_hash, hash_in, is_fragment, plain
from wsctl.chains import nodes
from wsctl.chains.evidence import gather
from wsctl.chains.rpc.client import result_or_error
from wsctl.chains.rpc.node import Trace
from wsctl.errors import CheckFailed, NodeError, Unavailable, UsageError
from wsctl.inbox import findings
from wsctl.inbox.repository import addresses, transfers
from wsctl.money import rules
from wsctl.money.chain import Chain
from wsctl.money.judging import Receipt, TokenLog, log_ref
from wsctl.money.model import Transfer
from wsctl.profile.profile import Profile
from wsctl.providers.amounts import from_raw, readable


class LogRecord(Struct):
    chain: str
    event_index: int
    token_contract: str
    symbol: str | None
    """None for a token that is not one of the profile's assets, whatever it calls itself."""
    sender: str
    address: str
    amount_raw: str | None
    amount: str | None
    final: bool
    ours: bool
    block_number: int
    chain_ref: str
    transfer_id: str | None
    creditable: bool
    why_not: str | None
    profile: str | None
    """The name of the profile that has this transfer or owns the receiving address, if any does."""

    @property
    def value(self) -> str | None:
        return readable(self.amount, self.amount_raw)

    @property
    def token(self) -> str:
        return self.symbol or f"unknown: {self.token_contract}"

    @property
    def inbox(self) -> str:
        return f"{self.why_not or 'creditable'}: {self.transfer_id}" if self.transfer_id else "nothing"


def look_up(profiles: Sequence[Profile], given: str, chain_name: str | None, trace: Trace | None) -> list[LogRecord]:
    """`given` may be a link to an explorer, which is what customers send. Any profile's node will do."""
    tx_hash, failures, asked = hash_in(given) or _completed(profiles, given), {}, list[str]()
    for profile, chain in _chains(profiles, chain_name):
        if chain.name not in asked:
            found = result_or_error(_receipt, profile, chain, tx_hash, trace)
            if isinstance(found, NodeError):
                failures[chain.name] = f"{chain.name}: {found.problem}"
            elif found:
                return _best_of([_records(each, chain.name, *found) for each in profiles])
            else:
                asked.append(chain.name)
    if unasked := [failure for name, failure in failures.items() if name not in asked]:
        raise Unavailable(f"Not every chain could be asked. {'; '.join(unasked)}.", code=NodeError.code)
    hint = "It may be on another chain, not mined yet (on TRON, not solidified), or older than the node's index."
    if having := [p.name for p in profiles if next(transfers.find(p.db, tx_hash=tx_hash), None)]:
        hint += f" The inbox has it: `wsctl transfers list --tx-hash {tx_hash} -p {having[0]}`"
    raise CheckFailed(f"No node knows this transaction. These were asked: {', '.join(asked)}.", hint, code="not_found")


def _completed(profiles: Sequence[Profile], fragment: str) -> str:
    """A node finds only a whole hash, but an inbox may have the rest."""
    if not is_fragment(fragment):
        raise UsageError("A transaction's hash is 64 hex digits, with or without 0x.", "A part needs six or more.")
    found = (transfer for profile in profiles for transfer in transfers.find(profile.db, tx_hash=fragment))
    matches = {bare_hash(t.tx_hash or ""): f"{t.tx_hash}: {readable(t.amount, t.amount_raw)} {t.asset}" for t in found}
    if len(matches) == 1:
        return next(iter(matches))
    if not matches:
        hint = "A node can be asked only for all 64 hex digits. If a provider missed it, `wsctl chain scan` finds it."
        raise UsageError("No inbox has a hash that starts or ends like that.", hint, code="not_found")
    error = UsageError(f"{len(matches)} hashes start or end like that.", "Give more of it.", code="ambiguous")
    error.items = [*matches.values()][:20]
    raise error


def _chains(profiles: Sequence[Profile], name: str | None) -> list[tuple[Profile, Chain]]:
    found, refusal = [], None
    for profile in profiles:
        try:
            found += [(profile, state.chain) for state in nodes.chosen(profile.db, name)]
        except UsageError as error:
            refusal = refusal or error
    if refusal and not found:
        raise refusal
    return found


def _best_of(by_profile: list[list[LogRecord]]) -> list[LogRecord]:
    """For each log, the profiles that have a transfer for it, or else the one that knows most about it."""
    records = []
    for views in zip(*by_profile, strict=True):
        best = max(views, key=lambda view: (view.ours, view.symbol is not None))
        records += [view for view in views if view.transfer_id] or [best]
    return records


def _receipt(profile: Profile, chain: Chain, tx_hash: str, trace: Trace | None) -> tuple[Receipt, bool] | None:
    """The receipt and whether it is final, or None if the node does not know the transaction."""
    with nodes.connected(profile, chain, trace) as node:
        node.head()  # This raises for a node of the wrong chain, which would otherwise just find nothing.
        evidence = gather(node, [tx_hash])
    for answer in (receipt := evidence.receipts[tx_hash], *evidence.blocks.values()):
        if isinstance(answer, NodeError):
            raise answer
    return (receipt, evidence.final_block_of(receipt) is not None) if isinstance(receipt, Receipt) else None


def _records(profile: Profile, chain: str, receipt: Receipt, is_final: bool) -> list[LogRecord]:
    where = f"in block {receipt.block_number} of {chain}{'' if is_final else ', which is not final yet'}"
    if not receipt.succeeded:
        raise CheckFailed(f"The transaction failed, {where}. It paid nothing.", code="failed")
    if not receipt.logs:
        hint = "If it paid the chain's own coin, look at an explorer: wsctl does not check those."
        raise CheckFailed(f"The transaction succeeded, {where}, and moved no token.", hint, code="no_transfer")
    tokens = findings.tokens_on(profile, chain)
    ours = addresses.ours_among(profile.db, {log.recipient for log in receipt.logs})
    known = [t for t in transfers.find(profile.db, tx_hash=bare_hash(receipt.tx_hash)) if t.chain in (chain, None)]
    records = []
    for log in receipt.logs:
        asset, ref = tokens.get(log.contract), log_ref(chain, receipt, log)
        decimals, transfer = asset.decimals if asset else None, _transfer_of(log, ref, known)
        record = LogRecord(
            chain=chain,
            event_index=log.index,
            token_contract=log.contract,
            symbol=(asset.symbol or asset.asset) if asset else None,
            sender=log.sender,
            address=log.recipient,
            amount_raw=log.amount_raw,
            amount=None if decimals is None or log.amount_raw is None else from_raw(log.amount_raw, decimals),
            final=is_final,
            ours=log.recipient in ours,
            block_number=receipt.block_number,
            chain_ref=ref,
            transfer_id=transfer.id if transfer else None,
            creditable=bool(transfer and transfer.creditable and (asset or transfer.chain is None)),
            why_not=transfer.why_not if transfer else None,
            profile=profile.name if transfer or log.recipient in ours else None,
        )
        records.append(record)
    return records


def _transfer_of(log: TokenLog, ref: str, known: Sequence[Transfer]) -> Transfer | None:
    """The stored transfer that was matched to this log. Failing that, a deposit to the same address that has not been
    matched to any log, preferably of the same amount."""
    unbacked = [t for t in known if not t.chain_ref and t.direction == "in" and plain(t.address or "") == log.recipient]
    same_amount = [transfer for transfer in unbacked if transfer.amount_raw == log.amount_raw]
    found = [t for t in known if t.chain_ref == ref] or same_amount or [t for t in unbacked if not t.creditable]
    return rules.lead([transfer for transfer in found if transfer.state != "reverted"] or found) if found else None
