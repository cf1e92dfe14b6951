"""WaaS's transactions and balances. Its document names these routes, but not their answers."""

from bisect import bisect_left
from collections import Counter, defaultdict
from typing import Annotated

from msgspec import Meta

from wsctl.providers.fixtures import Payload
from wsctl.sandbox.ledger import Ledger
from wsctl.sandbox.web import Call, Input, Reply, found, invalid
from wsctl.times import zoned_time

DECIMALS = 6
Limit = Annotated[int, Meta(ge=1, le=200)]


class _Page(Input, rename="camel"):
    created_from: str | None = None
    limit: Limit = 50
    before: str | None = None


class Transactions:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._rows: list[Payload] = []
        self._places: dict[str, int] = {}
        self._balances: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def get(self, transaction_id: str | None) -> Payload | None:
        place = self._places.get(transaction_id or "")
        return None if place is None else self._rows[place]

    def record(self, events: list[Payload], customer: str) -> None:
        """Keep what one story comes to."""
        row: Payload | None = None
        for event in events:
            data = event["data"]
            if event["type"].startswith("TRANSACTION_"):
                row = data
            elif event["type"] == "DEPOSIT_REVERSED" and row:
                row = row | {"status": "REVERSED"}
            elif event["type"] == "MANUAL_DEPOSIT_CREDITED":
                self._credit(customer, data)
        if row is None:
            return
        self._places[row["id"]] = len(self._rows)
        self._rows.append(row)
        balances = self._balances[customer]
        if row["status"] == "COMPLETED" and row["kind"] == "DEPOSIT":
            self._credit(customer, row)
        elif row["status"] == "COMPLETED":
            balances[row["assetId"]] = max(0, balances[row["assetId"]] - int(row["amountRaw"]))

    def _credit(self, customer: str, money: Payload) -> None:
        raw = int(money["amountRaw"])
        self._balances[customer][money["assetId"]] += raw
        self._ledger.credit(money.get("networkKey"), money["assetId"], raw, DECIMALS)

    def page(self, call: Call) -> Reply:
        query = call.query(_Page)
        since = 0 if query.created_from is None else zoned_time(query.created_from)
        if since is None:
            raise invalid("createdFrom is not an RFC 3339 time")
        end = len(self._rows) if query.before is None else self._places.get(query.before)
        if end is None:
            raise invalid("before is not the id of a transaction")
        oldest = bisect_left(self._rows, since, key=lambda row: zoned_time(row["createdAt"]) or 0)
        return Reply(200, {"items": self._rows[max(oldest, end - query.limit) : end][::-1]})

    def show(self, call: Call, transaction_id: str) -> Reply:
        return Reply(200, found(self.get(transaction_id), "transaction"))

    def balances(self, call: Call, customer: str) -> Reply:
        held = found(self._balances.get(customer), "user")
        items = [{"assetId": asset, "balanceRaw": str(raw)} for asset, raw in held.items()]
        return Reply(200, {"customerRefId": customer, "items": items})
