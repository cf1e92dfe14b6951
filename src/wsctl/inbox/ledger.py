"""The transfers that one transaction works on, and the messages that their changes call for."""

from collections.abc import Iterable, Sequence

from wsctl.inbox import outbox
from wsctl.inbox.records import SELECT_TRANSFERS, insert_transfers, load_transfer, update_transfers
from wsctl.inbox.states import Transfer, compare_sightings, spokesman
from wsctl.store.database import Database


class Ledger:
    """Reads all that it needs at once and writes at once, so a batch costs a handful of statements."""

    def __init__(self, db: Database, provider: str, transfer_ids: Iterable[str]) -> None:
        self._db, self._provider = db, provider
        self.forward_since = outbox.forward_since(db)
        self.messages: list[outbox.Message] = []
        self._by_id: dict[str, list[Transfer]] = {}
        self._added: list[Transfer] = []
        self._stored: list[Transfer] = []
        self._rows = db.query(f"{SELECT_TRANSFERS} WHERE id IN ?", list(transfer_ids))
        for row in self._rows:
            self._stored.append(transfer := load_transfer(row))
            self._by_id.setdefault(transfer.id, []).append(transfer)

    def all(self, transfer_id: str | None) -> Sequence[Transfer]:
        return self._by_id.get(transfer_id or "", ())

    def get(self, transfer_id: str | None, subscription_id: str | None) -> Transfer | None:
        for transfer in self.all(transfer_id):
            if transfer.subscription_id == subscription_id:
                return transfer
        return None

    def add(self, transfer: Transfer) -> None:
        self._added.append(transfer)
        self._by_id.setdefault(transfer.id, []).append(transfer)

    def changed(self, transfer: Transfer, dated_at: float) -> None:
        if len(self._by_id[transfer.id]) > 1:
            compare_sightings(self._sightings(transfer))
        self.announce(transfer, dated_at)

    def announce(self, transfer: Transfer, dated_at: float) -> None:
        """Queue the money's present state. The outbox drops what it has said before."""
        if self.forward_since is None:
            return
        sightings = self._sightings(transfer)
        if self.forwards(dated_at) or any(other.forwarded for other in sightings):
            transfer.forwarded = True
            self.messages.append(outbox.transfer_message(self._provider, spokesman(sightings), dated_at))

    def announce_release(self, transfer: Transfer, now: float) -> None:
        """Its own message, since the app may have had `transfer.final` before the hold, and never gets it twice."""
        if self.forward_since is not None:
            self.messages.append(outbox.transfer_message(self._provider, transfer, now, "released"))
        self.announce(transfer, now)

    def forwards(self, dated_at: float) -> bool:
        return self.forward_since is not None and dated_at >= self.forward_since

    def save(self) -> int:
        """Returns how many messages were queued."""
        insert_transfers(self._db, self._added)
        pairs = zip(self._stored, self._rows, strict=True)
        update_transfers(self._db, [transfer for transfer, row in pairs if transfer != load_transfer(row)])
        return outbox.enqueue(self._db, self.messages)

    def _sightings(self, transfer: Transfer) -> list[Transfer]:
        return [other for other in self._by_id[transfer.id] if other.credit_key == transfer.credit_key]
