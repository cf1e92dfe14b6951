"""A proxy in front of a node that plays the faults which real nodes and their services are known for."""

import json
import time
from collections import Counter
from math import inf
from typing import NamedTuple

KEY = "Zq7secretApiKey41x"
RECEIPT, BLOCK, LOGS = "eth_getTransactionReceipt", "eth_getBlockByNumber", "eth_getLogs"
BLOCK_RECEIPTS = "eth_getBlockReceipts"
_READS = (RECEIPT, BLOCK_RECEIPTS, BLOCK, LOGS)

# The whole answer is replaced.
OUTAGES = {
    "hangs up": None,
    "HTTP 500": (500, f"no such key {KEY}"),
    "throttles": (429, "slow down", {"Retry-After": "60"}),
    "garbage": (200, f"<html>{KEY}</html>"),
    "null": (200, "null"),
    "too much": (200, " " * (17 << 20)),
}
# Calls of these methods get this in place of their result.
FAILURES = {
    "errs": (_READS, {"error": {"code": -32000, "message": f"key {KEY} is over its quota"}}),
    "null results": (_READS, {"result": None}),
    "empty results": (_READS, {"result": {}}),
    "lost its receipts": ((RECEIPT, BLOCK_RECEIPTS), {"result": None}),
    "pruned": ((RECEIPT, BLOCK_RECEIPTS, LOGS), {"error": {"code": 4444, "message": "pruned history unavailable"}}),
    "another chain": (("eth_chainId",), {"result": "0x1"}),
}
UNINDEXED = {
    "lost its index": ((RECEIPT,), {"result": None}),
    "is indexing": ((RECEIPT,), {"error": {"code": -32000, "message": "transaction indexing is in progress"}}),
}
_REPLACED = FAILURES | UNINDEXED
LOST_LOGS = {"drops a receipt's logs": {"logs": []}, "drops its bloom too": {"logs": [], "logsBloom": "0x" + "0" * 512}}
BLINDING = (*OUTAGES, *FAILURES, *LOST_LOGS, "lags", "marks logs removed")
"""With one of these, a true deposit cannot be verified."""
QUIRKS = ("reorders", "refuses batches", "takes small batches", "refuses ranges", "413 for ranges", "own logIndex")
QUIRKS += ("takes few topics", *UNINDEXED)
"""With one of these, it still can."""


class Quota(NamedTuple):
    """A free tier, as its service publishes it. Prices are in the service's own units."""

    per_second: int
    price: int
    special_prices: dict
    by_request: bool
    """A request that is over gets HTTP 429. Otherwise each call that is over gets an error of its own."""

    def cost(self, methods):
        return sum(self.special_prices.get(method, self.price) * times for method, times in Counter(methods).items())


INFURA = Quota(500, 80, {"eth_chainId": 5, LOGS: 255, BLOCK_RECEIPTS: 1000}, by_request=True)
ALCHEMY = Quota(500, 20, {"eth_chainId": 0, LOGS: 60, BLOCK_RECEIPTS: 500}, by_request=False)


class Proxy:
    """A handler for `receiver_running`. `fault()` names what the next request meets, or gives None.

    The attributes below are lasting traits of the service, which combine with each other and with any fault.
    """

    clock = time
    quota = None
    banned_until = -inf
    refused_methods = ()
    pruned_below = 0
    """Older blocks keep their headers, and seem to have no logs and no receipts."""
    logs_reach = inf
    """The newest block of the replica that serves the logs."""
    logs_lack = ()
    """Blocks that the index of logs has lost."""
    logs_cut_at = None
    keeps_newest = False
    needs_address = False
    leaves_at_zero = ()
    """Which of `logsBloom` and `gasUsedRatio` it gives as zeros for every block."""
    finality_trails = 0
    """Seconds by which each block is older than it really is."""

    def __init__(self, node):
        self.fault, self.calls, self.lag_block = lambda: None, Counter(), node.final_block()
        self.last_request, self.log_filters = [], []
        self.answered = Counter()
        """The calls that were within the quota."""
        self._node, self._paid_until = node, -inf

    def play(self, fault):
        self.fault = lambda: fault

    def __call__(self, request):
        asked = json.loads(request.body)
        calls = asked if isinstance(asked, list) else [asked]
        self.last_request = [call["method"] for call in calls]
        self.calls.update(self.last_request)
        self.log_filters += [call["params"][0] for call in calls if call["method"] == LOGS]
        if (fault := self.fault()) in OUTAGES:
            return OUTAGES[fault]
        if fault == "throttles briefly" or self.clock.monotonic() < self.banned_until:
            return 429, "slow down"
        if self.quota and self.quota.by_request and not self._admits(calls):
            return 429, json.dumps(_error(calls[0], -32005, "project ID request rate exceeded"))
        if fault == "takes few topics" and any(len(call["params"][0]["topics"]) > 1 for call in calls if _span(call)):
            return 400, "too many topics"
        if calls is asked and len(calls) > {"refuses batches": 0, "takes small batches": 3}.get(fault, 1000):
            return 200, json.dumps({"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": "too large"}})
        if fault == "413 for ranges" and any(_span(call) > 5 for call in calls):
            return 413, json.dumps({"error": {"code": -32614, "message": "limited to 5 blocks"}})
        answers = self._node.post([self._behind(call) if fault == "lags" else call for call in calls])
        answers = [self._served(call, answer, fault) for call, answer in zip(calls, answers, strict=True)]
        return 200, json.dumps((answers[::-1] if fault == "reorders" else answers) if calls is asked else answers[0])

    def _admits(self, calls):
        """Up to a second's allowance can be saved. One call that costs more gets through when all of that is there."""
        now, seconds = self.clock.monotonic(), self.quota.cost(call["method"] for call in calls) / self.quota.per_second
        owed = max(0, self._paid_until - now)
        if is_admitted := owed + seconds <= 1 or (not owed and len(calls) == 1):
            self._paid_until = now + owed + seconds
        return is_admitted

    def _served(self, call, answer, fault):
        method, result = call["method"], answer.get("result")
        if self.quota and not self.quota.by_request and not self._admits([call]):
            return _error(call, 429, "Your app has exceeded its compute units per second capacity")
        self.answered[method] += 1
        if method in self.refused_methods:
            return _error(call, -32005, "limit exceeded")
        if self.needs_address and method == LOGS and not call["params"][0].get("address"):
            return _error(call, -32701, "Please specify an address in your request")
        if fault == "throttles each call" and method in _READS:
            return _error(call, -32005, "project ID request rate exceeded")
        if result and method == LOGS:
            kept = [log for log in result if self.pruned_below <= _height(log) <= self.logs_reach]
            kept = [log for log in kept if _height(log) not in self.logs_lack]
            answer["result"] = kept[-self.logs_cut_at :] if self.keeps_newest else kept[: self.logs_cut_at]
        if result and method == BLOCK:
            result["timestamp"] = hex(int(result["timestamp"], 16) - self.finality_trails)
            result |= {"logsBloom": "0x" + "0" * 512} if "logsBloom" in self.leaves_at_zero else {}
        if result and method == "eth_feeHistory" and "gasUsedRatio" in self.leaves_at_zero:
            result["gasUsedRatio"] = [0] * len(result["gasUsedRatio"])
        for receipt in _receipts(method, result):
            receipt |= LOST_LOGS.get(fault, {})
            if _height(receipt) < self.pruned_below:
                answer["result"] = None
        return self._changed(call, answer, fault)

    def _behind(self, call):
        """It clips a range to its own head without a word, as anvil and older geth do."""
        params = call["params"]
        if call["method"] == BLOCK and params[0] == "finalized":
            params = [hex(self.lag_block), False]
        elif _span(call):
            params = [
                params[0]
                | {end: hex(self.lag_block) for end in ("fromBlock", "toBlock") if self._lacks(params[0][end])}
            ]
        return call | {"params": params}

    def _lacks(self, number):
        return int(number, 16) > self.lag_block

    def _changed(self, call, answer, fault):
        method, result, envelope = call["method"], answer.get("result"), {"jsonrpc": "2.0", "id": answer["id"]}
        if fault in _REPLACED and method in _REPLACED[fault][0]:
            return envelope | _REPLACED[fault][1]
        if fault == "refuses ranges" and _span(call) > 2:
            return envelope | {"error": {"code": -32005, "message": "query returned more than 10000 results"}}
        if fault == "lags" and method == LOGS:
            is_known = _span(call) and not self._lacks(call["params"][0]["fromBlock"])
            return answer if is_known else envelope | ({"result": []} if _span(call) else FAILURES["errs"][1])
        receipts = _receipts(method, result)
        numbers = [result["number"]] if method == BLOCK and result else [found["blockNumber"] for found in receipts]
        if fault == "lags" and any(map(self._lacks, numbers)):
            return envelope | {"result": None}
        for logs in [result or ()] if method == LOGS else [receipt["logs"] for receipt in receipts]:
            for position, log in enumerate(logs):
                changes = {"marks logs removed": {"removed": True}, "own logIndex": {"logIndex": hex(position)}}
                log |= changes.get(fault, {})
        return answer


def _receipts(method, result):
    return {RECEIPT: [result], BLOCK_RECEIPTS: result}.get(method, []) if result else []


def _height(found):
    return int(found["blockNumber"], 16)


def _error(call, code, message):
    return {"jsonrpc": "2.0", "id": call["id"], "error": {"code": code, "message": message}}


def _span(call):
    wanted = call["params"][0] if call["method"] == LOGS else {}
    return int(wanted["toBlock"], 16) - int(wanted["fromBlock"], 16) + 1 if "toBlock" in wanted else 0
