"""Which deposits the provider's own records have shown, and which ones its events have only named."""

from collections.abc import Iterable

from wsctl.inbox.model import CHAIN_SCAN
from wsctl.inbox.repository.transfers import MOMENT
from wsctl.store.database import Database


def confirm(db: Database, transfer_ids: Iterable[str]) -> None:
    db.each("INSERT INTO confirmed_transfers VALUES (?) ON CONFLICT DO NOTHING", [(name,) for name in transfer_ids])


def has_any(db: Database) -> bool:
    return bool(db.query("SELECT 1 FROM confirmed_transfers LIMIT 1"))


def unconfirmed(db: Database, since: float, received_before: float) -> list[tuple[str, str, float]]:
    """The id, provider's status and time of receipt of deposits that are or may become creditable.

    A forger chooses when a deposit occurred, so one that was received since then counts too.
    """
    sql = f"""SELECT id, provider_status, first_received_at FROM transfers AS t
        WHERE ({MOMENT} >= ? OR first_received_at >= ?) AND first_received_at < ? AND counted AND subscription_id <> ?
        AND state = 'final' AND direction = 'in' AND coalesce(why_not, '') IN ('', 'held', 'awaiting_chain')
        AND NOT EXISTS (SELECT 1 FROM confirmed_transfers WHERE id = t.id)"""
    return db.query(sql, since, since, received_before, CHAIN_SCAN)


def mention(db: Database, transfer_ids: Iterable[str]) -> None:
    db.each("INSERT INTO mentioned_transfers VALUES (?) ON CONFLICT DO NOTHING", [(name,) for name in transfer_ids])


def forget_fetched_mentions(db: Database) -> None:
    db.query("DELETE FROM mentioned_transfers WHERE EXISTS (SELECT 1 FROM transfers WHERE id = mentioned_transfers.id)")


def mentioned(db: Database) -> list[str]:
    return [name for (name,) in db.query("SELECT id FROM mentioned_transfers ORDER BY id")]
