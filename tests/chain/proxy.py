"""A proxy in front of a node that plays the faults which real nodes and their services are known for."""

import json
from collections import Counter

KEY = "Zq7secretApiKey41x"
RECEIPT, BLOCK, LOGS = "eth_getTransactionReceipt", "eth_getBlockByNumber", "eth_getLogs"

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
    "errs": ((RECEIPT, BLOCK, LOGS), {"error": {"code": -32000, "message": f"key {KEY} is over its quota"}}),
    "null results": ((RECEIPT, BLOCK, LOGS), {"result": None}),
    "empty results": ((RECEIPT, BLOCK, LOGS), {"result": {}}),
    "lost its index": ((RECEIPT,), {"result": None}),
    "is indexing": ((RECEIPT,), {"error": {"code": -32000, "message": "transaction indexing is in progress"}}),
    "pruned": ((RECEIPT, LOGS), {"error": {"code": 4444, "message": "pruned history unavailable"}}),
    "another chain": (("eth_chainId",), {"result": "0x1"}),
}
BLINDING = (*OUTAGES, *FAILURES, "lags", "marks logs removed")
"""With one of these, a true deposit cannot be verified."""
QUIRKS = ("reorders", "refuses batches", "takes small batches", "refuses ranges", "413 for ranges", "own logIndex")
QUIRKS += ("takes few topics",)
"""With one of these, it still can."""


class Proxy:
    """A handler for `receiver_running`. `fault()` names what the next request meets, or gives None."""

    def __init__(self, node):
        self.fault, self.calls, self.lag_block = lambda: None, Counter(), node.final_block()
        self._node = node

    def play(self, fault):
        self.fault = lambda: fault

    def __call__(self, request):
        asked = json.loads(request.body)
        calls = asked if isinstance(asked, list) else [asked]
        self.calls.update(call["method"] for call in calls)
        if (fault := self.fault()) in OUTAGES:
            return OUTAGES[fault]
        if fault == "throttles briefly":
            return 429, "slow down"
        if fault == "takes few topics" and any(len(call["params"][0]["topics"]) > 1 for call in calls if _span(call)):
            return 400, "too many topics"
        if calls is asked and len(calls) > {"refuses batches": 0, "takes small batches": 3}.get(fault, 1000):
            return 200, json.dumps({"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": "too large"}})
        if fault == "413 for ranges" and any(_span(call) > 5 for call in calls):
            return 413, json.dumps({"error": {"code": -32614, "message": "limited to 5 blocks"}})
        answers = self._node.post([self._behind(call) if fault == "lags" else call for call in calls])
        answers = [self._changed(call, answer, fault) for call, answer in zip(calls, answers, strict=True)]
        return 200, json.dumps((answers[::-1] if fault == "reorders" else answers) if calls is asked else answers[0])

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
        logs = result if method == LOGS else result["logs"] if method == RECEIPT and result else None
        if fault in FAILURES and method in FAILURES[fault][0]:
            return envelope | FAILURES[fault][1]
        if fault == "refuses ranges" and _span(call) > 2:
            return envelope | {"error": {"code": -32005, "message": "query returned more than 10000 results"}}
        if fault == "lags" and method == LOGS:
            is_known = _span(call) and not self._lacks(call["params"][0]["fromBlock"])
            return answer if is_known else envelope | ({"result": []} if _span(call) else FAILURES["errs"][1])
        if fault == "lags" and isinstance(result, dict) and self._lacks(result.get("number") or result["blockNumber"]):
            return envelope | {"result": None}
        for position, log in enumerate(logs or ()):
            log |= {"marks logs removed": {"removed": True}, "own logIndex": {"logIndex": hex(position)}}.get(fault, {})
        return answer


def _span(call):
    wanted = call["params"][0] if call["method"] == LOGS else {}
    return int(wanted["toBlock"], 16) - int(wanted["fromBlock"], 16) + 1 if "toBlock" in wanted else 0
