"""Which deposits the provider's own records have shown, and which ones its events have only named."""

from collections.abc import Iterable
from typing import NamedTuple

from wsctl.inbox.repository.transfers import MOMENT, decode_claims
from wsctl.store.database import Database


def confirm(db: Database, transfer_ids: Iterable[str]) -> None:
    db.each("INSERT INTO confirmed_transfers VALUES (?) ON CONFLICT DO NOTHING", [(name,) for name in transfer_ids])


def has_any(db: Database) -> bool:
    return bool(db.query("SELECT 1 FROM confirmed_transfers LIMIT 1"))


class UnconfirmedDeposit(NamedTuple):
    id: str
    provider_status: str
    received_at: float


def unconfirmed(db: Database, since: float) -> list[UnconfirmedDeposit]:
    """Deposits that are or may become creditable, and that only webhooks call final.

    A forger chooses when a deposit occurred, so the time of receipt counts too.
    """
    sql = f"""SELECT id, provider_status, first_received_at, claims FROM transfers AS t
        WHERE ({MOMENT} >= ? OR first_received_at >= ?) AND counted
        AND state = 'final' AND direction = 'in' AND coalesce(why_not, '') IN ('', 'held', 'awaiting_chain')
        AND NOT EXISTS (SELECT 1 FROM confirmed_transfers WHERE id = t.id)"""
    return [
        UnconfirmedDeposit(*deposit)
        for *deposit, claims in db.stream(sql, since, since)
        if all(claim.signed or claim.state == "pending" for claim in decode_claims(claims))
    ]


def confirmed_among(db: Database, transfer_ids: list[str]) -> set[str]:
    return set(db.column("SELECT id FROM confirmed_transfers WHERE id IN ?", transfer_ids))


def mention(db: Database, transfer_ids: Iterable[str]) -> None:
    db.each("INSERT INTO mentioned_transfers VALUES (?) ON CONFLICT DO NOTHING", [(name,) for name in transfer_ids])


def forget_fetched_mentions(db: Database) -> None:
    db.query("DELETE FROM mentioned_transfers WHERE EXISTS (SELECT 1 FROM transfers WHERE id = mentioned_transfers.id)")


def mentioned(db: Database) -> list[str]:
    return db.column("SELECT id FROM mentioned_transfers ORDER BY id")
