"""Looking up a transfer that a person names, with its history."""

from msgspec import Struct

from wsctl import clock
from wsctl.addresses import plain
from wsctl.errors import CheckFailed
from wsctl.inbox.model import Inbox
from wsctl.inbox.repository import events, policy, rulings, transfers
from wsctl.money import rules
from wsctl.money.model import Transfer
from wsctl.providers.amounts import readable
from wsctl.store.database import Database
from wsctl.times import rfc3339, span


class TimelineRow(Struct):
    seq: int | None
    event_id: str
    type: str
    stage: str | None
    value: str | None
    state: str
    source: str
    occurred_at: str | None
    received_at: str
    note: str | None


class RulingRecord(Struct):
    at: str
    actor: str
    action: str
    reason: str | None


def freshness(db: Database) -> str:
    """Says when the inbox was last synced, since it may lack a transfer that the provider has."""
    at = policy.last_sync_at(db)
    when = f"The last sync was {span(clock.now() - at)} ago" if at else "The inbox has never been synced"
    return f"{when}: `wsctl events sync` asks the provider now."


def find_transfers(inbox: Inbox, name: str, subscription: str | None = None) -> list[Transfer]:
    """Look up by id or credit key. There is one transfer for each subscription that saw the money."""
    if not (found := transfers.named(inbox.db, name)):
        whose = f" of profile {inbox.name}" if inbox.name else ""
        raise CheckFailed(f"The inbox{whose} has no transfer {name}.", freshness(inbox.db), code="not_found")
    if not (found := [transfer for transfer in found if subscription in (None, transfer.subscription_id)]):
        hint = f"`wsctl transfers show {name}` lists the subscriptions that did."
        raise CheckFailed(f"The subscription {subscription} did not see {name}.", hint, code="not_found")
    return found


def one_to_show(found: list[Transfer]) -> Transfer:
    """A move between two of our addresses has one id at both. The incoming side is shown, since only it could be
    credited."""
    return rules.lead([transfer for transfer in found if transfer.direction == "in"] or found)


def timeline(db: Database, transfer: Transfer) -> list[TimelineRow]:
    claims = {(claim.event_id, claim.scope, claim.digest): claim for claim in transfer.claims}
    found = events.with_ids(db, transfer.event_ids)
    return [
        TimelineRow(
            seq=event.seq,
            event_id=event.event_id,
            type=event.type,
            stage=claim.provider_status,
            value=readable(claim.facts.amount, claim.facts.amount_raw),
            state=event.state,
            source=event.source,
            occurred_at=rfc3339(event.occurred_at),
            received_at=rfc3339(event.received_at),
            note=event.note,
        )
        for event in sorted(found, key=lambda event: (event.occurred_at or event.received_at, event.seq))
        if (claim := claims.get((event.event_id, event.scope, event.digest)))
    ]


def rulings_on(db: Database, transfer: Transfer) -> list[RulingRecord]:
    found = rulings.under(db, [transfer.credit_key])
    return [RulingRecord(rfc3339(ruling.at), ruling.actor, ruling.action, ruling.reason) for ruling in found]


def audit_targets(inbox: Inbox, name: str) -> list[str]:
    """The names that the audit log may use for `name`."""
    return [name, plain(name), *(transfer.id for transfer in transfers.named(inbox.db, name))]
