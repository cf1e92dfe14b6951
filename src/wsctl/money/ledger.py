"""Rule 3: a credit stands. It is an entry in the ledger, and only another entry takes it back."""

from collections.abc import Sequence

from msgspec.structs import replace

from wsctl.addresses import plain
from wsctl.money import holds
from wsctl.money.model import Context, Entry, Transfer
from wsctl.money.neighbours import Neighbours
from wsctl.money.payments import Payment
from wsctl.providers.amounts import trim


def must_be_reversed(payment: Payment, neighbours: Neighbours) -> bool:
    """Whether the evidence takes back the payment's credit. No setting is looked at here."""
    assert payment.credit
    if payment.rejected or holds.contradiction(payment) or holds.unlifted(holds.manual_holds(payment), payment):
        return True
    if payment.is_backed:
        return False
    clashes = holds.clashes(payment, neighbours)
    return not any(
        payment.is_final(transfer) and not holds.unlifted([*holds.doubts(transfer, payment), *clashes], payment)
        for transfer in payment.transfers
        if transfer.credit_key == payment.credit.credit_key and not payment.misfit(transfer)
    )


def new_entries(payment: Payment, lead: Transfer) -> Sequence[Entry]:
    """The entries that bring the ledger into line with the decision: none, a credit, a reversal, or a reversal and a
    corrected credit. `lead` is the one of the payment's decided transfers that represents it."""
    old, context = payment.standing, payment.context
    if not lead.creditable:
        return [_reversal(old, context.reason or _why_not(lead), context)] if old else ()
    if old and payment.credit and (old.reference, old.amount) == (lead.reference, lead.amount):
        return ()
    verdict, contract = payment.version.verdict, payment.version.asset.contract
    block_number = verdict.block_number if verdict else None
    credit = credit_of(lead, contract, block_number, context.now, context.reason, context.actor)
    if old is None:
        return [credit]
    if terms(old) == terms(credit):
        return ()
    filled_in = "its reference is known now" if old.amount else "its amount is known now"
    reason = context.reason or (filled_in if payment.credit else "restated" if payment.is_restated else _CORRECTED)
    return [_reversal(old, reason, context), replace(credit, reason=reason)]


_CORRECTED = "the chain shows another version of it"


def credit_of(
    transfer: Transfer, contract: str | None, block_number: int | None, at: float, reason: str | None, actor: str
) -> Entry:
    """`contract` and `block_number` let the chain be asked about this very log again, whatever the assets say then."""
    assert transfer.basis
    return Entry(
        at=at,
        kind="credit",
        credit_key=transfer.credit_key,
        transfer_id=transfer.id,
        amount=transfer.amount,
        amount_raw=transfer.amount_raw,
        decimals=transfer.decimals,
        asset=transfer.asset,
        network=transfer.network,
        chain=transfer.chain,
        symbol=transfer.symbol,
        contract=contract,
        address=transfer.address,
        reference=transfer.reference,
        tx_hash=transfer.tx_hash,
        block_number=block_number or transfer.block_number,
        block_hash=transfer.block_hash,
        occurred_at=transfer.occurred_at,
        basis=transfer.basis,
        chain_ref=transfer.chain_ref,
        reason=reason,
        actor=actor,
    )


def terms(entry: Entry) -> tuple[object, ...]:
    """Who is paid what, and for which transaction."""
    worth = trim(entry.amount or ""), entry.amount_raw, entry.asset, entry.chain, entry.symbol, entry.contract
    return entry.credit_key, *worth, plain(entry.address or ""), entry.reference, entry.tx_hash, entry.block_hash


def _reversal(credit: Entry, reason: str, context: Context) -> Entry:
    return replace(credit, at=context.now, kind="reversal", reason=reason, actor=context.actor, seq=None)


def _why_not(transfer: Transfer) -> str:
    if transfer.holds:
        return f"{transfer.holds[0].code}: {transfer.holds[0].detail}"
    if transfer.state in ("reverted", "failed"):
        return f"the provider says that it is {transfer.state}"
    return str(transfer.why_not)
