"""Node services' free tiers, as they publish them, and a proxy that holds a client to one."""

import json
import time
from collections import Counter
from math import inf
from threading import Lock
from typing import NamedTuple

_LOGS, _BLOCK_RECEIPTS = "eth_getLogs", "eth_getBlockReceipts"


class Tier(NamedTuple):
    name: str
    unit: str
    usual_price: int
    """Of a receipt, a block, and any call that `prices` does not name."""
    prices: dict[str, int]
    per_second: float = inf
    saved_up: float = 1
    """How many seconds' allowance can be spent at once."""
    per_day: int | None = None
    refuses_whole_batch: bool = False
    widest_range: float = inf
    """Of `eth_getLogs`, in blocks."""
    most_logs: float = inf


_INFURA_PRICES = {"eth_chainId": 5, _LOGS: 255, _BLOCK_RECEIPTS: 1000}
INFURA = Tier(
    "Infura", "credits", 80, _INFURA_PRICES, 500, per_day=3_000_000, refuses_whole_batch=True, most_logs=10_000
)
# It publishes 5,000 units in 10 s. Letting only a second's worth be saved up is the harsher reading.
ALCHEMY = Tier("Alchemy", "units", 20, {"eth_chainId": 0, _LOGS: 60, _BLOCK_RECEIPTS: 500}, 500, widest_range=10)
QUICKNODE = Tier("QuickNode", "calls", 1, {}, widest_range=5)
TRONGRID = Tier("TronGrid", "requests", 1, {}, 15, per_day=100_000)
_TRONGRID_BAN = 30


class Meter:
    """A handler for `receiver_running`. `node(path, request)` gives the answers."""

    def __init__(self, node, tier):
        self._node, self._tier, self._lock = node, tier, Lock()
        self.reset()

    def reset(self):
        self.spent, self.refusals, self.calls, self.times = 0, 0, Counter(), []
        self._balance, self._counted_at, self._banned_until = 0, -inf, -inf

    def __call__(self, request):
        asked = json.loads(request.body)
        self.times.append(time.monotonic())
        status, answer = self._tron(request.path, asked) if self._tier is TRONGRID else self._evm(asked)
        return status, json.dumps(answer)

    def _tron(self, path, asked):
        if time.monotonic() >= self._banned_until:
            if self._pay([path.rpartition("/")[2]]):
                return 200, self._node(path, asked)
            self._banned_until = time.monotonic() + _TRONGRID_BAN
        return 403, {}

    def _evm(self, asked):
        calls = asked if isinstance(asked, list) else [asked]
        if self._tier.refuses_whole_batch and not self._pay([call["method"] for call in calls]):
            return 429, _error(calls[0], -32005, "project ID request rate exceeded")
        answers = [*map(self._call, calls)]
        return 200, answers if calls is asked else answers[0]

    def _call(self, call):
        if not self._tier.refuses_whole_batch and not self._pay([call["method"]]):
            return _error(call, 429, "Your app has exceeded its compute units per second capacity.")
        wanted = call["params"][0] if call["method"] == _LOGS else {}
        if "toBlock" in wanted and int(wanted["toBlock"], 16) - int(wanted["fromBlock"], 16) >= self._tier.widest_range:
            return _error(call, -32600, f"The free tier takes up to a {self._tier.widest_range} block range.")
        answer = self._node("", call)
        if wanted and len(answer.get("result", ())) > self._tier.most_logs:
            return _error(call, -32005, f"query returned more than {self._tier.most_logs} results")
        return answer

    def _pay(self, methods):
        """One call that costs more than can be saved up overdraws a full balance."""
        tier = self._tier
        price, most = sum(tier.prices.get(name, tier.usual_price) for name in methods), tier.per_second * tier.saved_up
        with self._lock:
            now = time.monotonic()
            refill = inf if most == inf else (now - self._counted_at) * tier.per_second
            self._balance, self._counted_at = min(most, self._balance + refill), now
            if self._balance < (min(price, most) if len(methods) == 1 else price):
                self.refusals += 1
                return False
            self._balance -= price
            self.spent += price
            self.calls.update(methods)
            return True


def _error(call, code, message):
    return {"jsonrpc": "2.0", "id": call["id"], "error": {"code": code, "message": message}}
