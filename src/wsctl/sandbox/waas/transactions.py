"""WaaS's transactions and balances. Its document names these routes, but not their answers."""

from bisect import bisect_left
from collections import Counter, defaultdict
from typing import Annotated

from msgspec import Meta

from wsctl.providers.fixtures import Payload
from wsctl.sandbox.ledger import Ledger
from wsctl.sandbox.web import ApiRequest, Input, JsonResponse, found, invalid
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

    def put(self, transaction: Payload, now: str) -> None:
        """Paging relies on the rows being in the order of `createdAt`, so a new one is dated here."""
        known = self.get(transaction["id"])
        transaction["createdAt"] = known["createdAt"] if known else now
        if known:
            self._rows[self._places[transaction["id"]]] = transaction
        else:
            self._places[transaction["id"]] = len(self._rows)
            self._rows.append(transaction)

    def credit(self, customer: str, money: Payload, sign: int) -> None:
        """`sign` is 1 when the money becomes final, -1 when that is reversed, and 0 otherwise."""
        balances, asset, raw = self._balances[customer], money["assetId"], sign * int(money["amountRaw"])
        if money.get("kind") == "WITHDRAWAL":
            raw = -raw
        else:
            self._ledger.add(money.get("networkKey"), asset, raw, DECIMALS)
        if sign:
            balances[asset] = max(0, balances[asset] + raw)

    def page(self, call: ApiRequest) -> JsonResponse:
        query = call.query(_Page)
        since = 0 if query.created_from is None else zoned_time(query.created_from)
        if since is None:
            raise invalid("createdFrom is not an RFC 3339 time")
        end = len(self._rows) if query.before is None else self._places.get(query.before)
        if end is None:
            raise invalid("before is not the id of a transaction")
        oldest = bisect_left(self._rows, since, key=lambda row: zoned_time(row["createdAt"]) or 0)
        return JsonResponse(200, {"items": self._rows[max(oldest, end - query.limit) : end][::-1]})

    def show(self, call: ApiRequest, transaction_id: str) -> JsonResponse:
        return JsonResponse(200, found(self.get(transaction_id), "transaction"))

    def balances(self, call: ApiRequest, customer: str) -> JsonResponse:
        held = found(self._balances.get(customer), "user")
        items = [{"assetId": asset, "balanceRaw": str(raw)} for asset, raw in held.items()]
        return JsonResponse(200, {"customerRefId": customer, "items": items})
