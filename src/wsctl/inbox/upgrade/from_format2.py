"""Format 2 had no ledger, and credited without proof. Nothing is decided again here, so nothing is credited or sent."""

from collections.abc import Callable

from wsctl.addresses import plain
from wsctl.batches import batched
from wsctl.inbox.batch import Batch, assets_of
from wsctl.inbox.model import Inbox
from wsctl.inbox.repository import assets, events, format2, ledger, nodes
from wsctl.money.assets import ANY_NETWORK, Assets
from wsctl.money.ledger import credit_of
from wsctl.money.model import UPGRADE, Entry, Transfer
from wsctl.providers.provider import Asset

_CHUNK = 2000


def carry_over(inbox: Inbox, advance: Callable[[int], None]) -> list[tuple[Asset, str]]:
    """Returns each asset that it changed, with the reason, for the audit log."""
    db = inbox.db
    db.expect_bulk()
    in_use = format2.assets_in_use(db)
    changes = [*_spread_wildcards(inbox, [*in_use]), *_keep_trusting(inbox, [name for name in in_use if in_use[name]])]
    format2.set_bases(db)
    described = assets_of(inbox)
    for chunk in format2.credited(db, _CHUNK):
        ledger.append(db, [_entry(transfer, described) for transfer in chunk])
        advance(len(chunk))
    format2.forget_disproved_addresses(db)
    _learn_created_addresses(inbox)
    format2.mark_impossible_to_check(db)
    return changes


def _entry(transfer: Transfer, described: Assets) -> Entry:
    verdict = transfer.verdicts[0] if transfer.verdicts and transfer.chain_status != "waiting" else None
    contract = verdict.claim.contract if verdict else described.find(transfer.network, transfer.asset).contract
    return credit_of(transfer, contract, None, transfer.first_received_at, "credited before the upgrade", UPGRADE)


def _spread_wildcards(inbox: Inbox, in_use: list[tuple[str | None, str]]) -> list[tuple[Asset, str]]:
    """In format 2, an asset's entry for `*` applies to every network, and in format 3 only to events that name none. So
    each network that took fields from it gets its own copy of them."""
    stored, changes = assets.stored(inbox.db), []
    for wildcard in (entry for entry in stored if entry.network == ANY_NETWORK):
        names = [*(entry[:2] for entry in (*stored, *inbox.provider.assets)), *in_use]
        networks = {n.lower(): n for n, asset in reversed(names) if n and asset.lower() == wildcard.asset.lower()}
        for network in sorted({*networks.values()} - {ANY_NETWORK}):
            own = Asset(network, wildcard.asset)
            for entry in (*inbox.provider.assets, *stored):
                own = own.updated(entry) if entry.is_named(network, own.asset) else own
            inherited = Asset._make(value if mine is None else None for value, mine in zip(wildcard, own, strict=True))
            if any(value is not None for value in inherited):
                changes.append((_update(inbox, inherited, *own[:2]), "It used to take these from the entry for *."))
    return changes


def _keep_trusting(inbox: Inbox, credited: list[tuple[str | None, str]]) -> list[tuple[Asset, str]]:
    described, with_node = assets_of(inbox), nodes.names(inbox.db)
    unchecked = {found[:2]: None for name in credited if (found := described.find(*name)).chain not in with_node}
    reason = "The profile has been crediting it with no node."
    return [(_update(inbox, Asset(*name, trust_provider=True), *name), reason) for name in unchecked]


def _update(inbox: Inbox, fields: Asset, network: str, asset: str) -> Asset:
    change = fields._replace(network=network, asset=asset)
    assets.update(inbox.db, change)
    return change


def _learn_created_addresses(inbox: Inbox) -> None:
    reader = inbox.provider.reader({})
    if reader.new_address_type:
        found = events.find(inbox.db, state="accepted", type=reader.new_address_type, pruned_too=False)
        for chunk in batched(found, _CHUNK):
            created = ((reader.read(event.body).new_address, event) for event in reversed(chunk))  # the oldest wins
            places = {(plain(address), ""): min(e.dated_at, e.received_at) for address, e in created if address}
            Batch(inbox).note_addresses(places)
