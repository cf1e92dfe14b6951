"""Rule 2: our own records say whose it is. The chain shows that an address was paid, and not who owns it."""

from wsctl.money.claims import disputed_fact, stage_rank
from wsctl.money.model import BookEntry, Claim, Context, Hold, Transfer
from wsctl.money.proof import Version

UNKNOWN_SUBSCRIPTION = "unknown subscription"


def misfit(transfer: Transfer, version: Version, context: Context) -> Hold | None:
    """A hold if the webhook does not match its subscription as the provider's API describes it: it names another
    address or network, or a block before the subscription began, or the API has not shown the subscription as started.
    Such a webhook may be forged. An event that the provider's own feed confirms is not checked."""
    name, facts = transfer.subscription_id, version.facts
    if name not in context.subscriptions:
        return None
    if any(claim.is_providers_record and not disputed_fact({facts, claim.facts}) for claim in transfer.claims):
        return None
    watch = context.subscriptions[name]
    if watch and (watch.network, watch.address) != (facts.network, version.address):
        detail = f"not the address that was subscribed to: {name} watches {watch.address} on {watch.network}"
        return Hold("not_our_address", f"{detail}, and it went to {version.address} on {facts.network}")
    if watch is None or watch.start_block is None:
        detail = f"the provider has not shown its subscription {name}. It is forged if `wsctl events sync` finds none"
        return Hold("not_our_address", detail, (UNKNOWN_SUBSCRIPTION,))
    if (facts.block_number or 0) < watch.start_block:
        detail = f"it is in block {facts.block_number}, and its subscription {name} began at {watch.start_block}"
        return Hold("not_our_address", detail)
    return None


def book_entry(version: Version, context: Context) -> BookEntry | None:
    """The entry for the asset's chain. If the chain is unknown, any entry will do as long as all agree."""
    if not (entries := context.book.get(version.address)):
        return None
    for entry in entries:
        if entry.chain in (version.asset.chain, (version.facts.network or "").lower()):
            return entry
    is_unanimous = len({(entry.reference, entry.role) for entry in entries}) == 1
    return entries[0] if version.asset.chain is None and is_unanimous else None


def is_in_book_as(customer: str | None, version: Version, context: Context) -> bool:
    return customer is not None and (entry := book_entry(version, context)) is not None and entry.reference == customer


def providers_reference(transfer: Transfer, claims: list[Claim], version: Version, context: Context) -> str | None:
    """The customer that the provider names for this transfer.

    If the provider's API has shown the subscription, its reference decides. Next comes a customer named in the
    payment's facts. Otherwise it is an event's reference: preferably one from the provider's feed, then one that agrees
    with the address book, then that of the most advanced event.
    """
    if watch := context.subscriptions.get(transfer.subscription_id):
        return None if misfit(transfer, version, context) else watch.reference
    if version.facts.customer or len(claims) == 1:
        return version.facts.customer or claims[0].reference
    ranked = (
        (c.is_providers_record, is_in_book_as(c.reference, version, context), stage_rank(c), c.reference)
        for c in claims
        if c.reference
    )
    return max(ranked, default=(None,))[-1]


def two_references(transfer: Transfer, claims: list[Claim], context: Context) -> Hold | None:
    """Holds a transfer whose events name different customers. A subscription's reference never changes, so one of them
    is wrong. There is no hold if the provider's API has shown the subscription, since that says which is right."""
    if len(claims) == 1 or context.subscriptions.get(transfer.subscription_id):
        return None
    if len(references := sorted({claim.reference for claim in claims if claim.reference})) < 2:
        return None
    causes = tuple(f"reference {reference}" for reference in references)
    return Hold("conflict", f"its events disagree on reference: {' and '.join(references[:3])}", causes)


def doubtful_owner(
    transfer: Transfer, version: Version, reference: str | None, paid_at: float, context: Context
) -> Hold | None:
    """A hold if it is unclear whose deposit this is: it names no address or customer, the provider and the address book
    name different customers, or the address changed hands after it was paid.

    `reference` is the customer according to the provider. A subscription's reference may be just a label, so it counts
    against the book only if it is the name of another customer in the book, and only webhooks gave it.
    """
    entry, customer = book_entry(version, context), version.facts.customer
    if reference in context.customers and not context.subscriptions.get(transfer.subscription_id):
        is_from_feed = any(claim.is_providers_record and claim.reference == reference for claim in transfer.claims)
        customer = customer or (None if is_from_feed else reference)
    if not (version.address or reference):
        return Hold("not_our_address", "it names no address and no customer")
    if entry and entry.reference and customer not in (None, entry.reference):
        detail = f"the provider says that it is {customer}'s, and your book gives its address to {entry.reference}"
        return Hold("not_our_address", detail, (f"customer {customer}",))
    if entry and entry.reassigned_at and not reference and paid_at < entry.reassigned_at:
        detail = f"its address was given to {entry.reference} only after it was paid"
        return Hold("not_our_address", detail, (f"customer {entry.reference}",))
    return None
