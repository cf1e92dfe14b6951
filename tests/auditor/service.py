"""A node service that answers JSON-RPC about the chain in memory, with the faults that real services have."""

from math import inf

from msgspec import json

from tests.auditor.chain import DECIMALS, USDT
from wsctl.wire.exchange import NoAnswer, Response

TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
FAULTS = ["is_down", "throttles", "pruned_before", "filters_pruned_before", "max_logs", "logs_through"]
FAULTS += ["final_through", "stale_through", "slips", "unindexed_before", "loses_from_receipts", "loses_from_receipts"]
"""The last is listed twice, since it matters only while a final deposit is being checked."""
_CREDITS_A_SECOND, _USUAL_COST = 1000, 80
_COSTS = {"eth_chainId": 5, "eth_getLogs": 255, "eth_getBlockReceipts": 1000}
_REFUSALS = {
    "by code": {"code": 429, "message": "Your app has exceeded its compute units per second capacity"},
    "in words": {"code": -32005, "message": "project ID request rate exceeded"},
}


class Service:
    """It stands in for the HTTP connection, so all of wsctl's own client runs above it."""

    def __init__(self, url, chain, clock):
        self.url, self._chain, self._clock = url, chain, clock
        self._credits, self._refilled_at = 0, 0
        self._methods = {
            "eth_chainId": lambda: hex(56),
            "eth_call": lambda call, tag: _word(DECIMALS) if call["to"] == USDT else "0x",
            "eth_feeHistory": self._fee_history,
            "eth_getBlockByNumber": self._block,
            "eth_getBlockReceipts": self._block_receipts,
            "eth_getLogs": self._logs,
            "eth_getTransactionReceipt": self._receipt_by_hash,
        }
        self.recover()

    def recover(self):
        self.is_down = False
        self.throttles = None
        """How it refuses what is over its allowance: "whole" is HTTP 429, and the others are errors for each call."""
        self.pruned_before = 0
        """Earlier blocks answer as if they had no logs or receipts."""
        self.filters_pruned_before = 0
        """Earlier blocks seem to have no logs, but only to a query with a filter."""
        self.max_logs = None
        """An answer is cut to this many logs, with no error."""
        self.logs_through = inf
        """Logs come from a replica that has only reached this block."""
        self.final_through = inf
        """The whole node has stopped at this block."""
        self.stale_through = inf
        """Searches for transfers go to a replica that has only reached this block, and other calls to a fresh one."""
        self.slips = False
        """A search for transfers misses each block in the midst of its range once, as with a hole in an index."""
        self.unindexed_before = 0
        """Earlier transactions cannot be found by hash."""
        self.loses_from_receipts = ()
        """The fields that its receipts come with empty."""

    def fail(self, fault, rng):
        """Take on one more of the `FAULTS`, and return how bad it is."""
        final = self._chain.final
        past, ahead = rng.randint(final // 2, final + 1), final + rng.randint(1, 6)
        degrees = {
            "throttles": ["whole", *_REFUSALS],
            "pruned_before": [past, ahead],
            "filters_pruned_before": [past, ahead],
            "max_logs": [1, 2, 3],
            "stale_through": [past, final],
            "logs_through": [past, final],
            "final_through": [past],
            "unindexed_before": [past, inf],
            "loses_from_receipts": [("logs",), *3 * [("logs", "logsBloom")]],
        }
        setattr(self, fault, rng.choice(degrees.get(fault, [True])))
        return getattr(self, fault)

    def exchange(self, body):
        if self.is_down:
            raise NoAnswer("connection refused", sent=False)
        asked = json.decode(body)
        calls = asked if isinstance(asked, list) else [asked]
        if self.throttles == "whole" and not self._affords(calls):
            return Response(429, {}, b"")
        answers = [{"jsonrpc": "2.0", "id": call["id"], **self._answer(call)} for call in calls]
        return Response(200, {}, json.encode(answers[::-1] if asked is calls else answers[0]))

    def close(self):
        pass

    def _answer(self, call):
        if self.throttles in _REFUSALS and not self._affords([call]):
            return {"error": _REFUSALS[self.throttles]}
        return {"result": self._methods[call["method"]](*call["params"])}

    def _affords(self, calls):
        earned = (self._clock.now - self._refilled_at) * _CREDITS_A_SECOND
        self._credits, self._refilled_at = min(_CREDITS_A_SECOND, self._credits + earned), self._clock.now
        if (cost := sum(_COSTS.get(call["method"], _USUAL_COST) for call in calls)) > self._credits:
            return False
        self._credits -= cost
        return True

    def _blocks(self, first, last):
        return self._chain.blocks[first : min(last, self.final_through) + 1]

    def _block(self, tag, with_transactions):
        number = min(self._chain.final, self.final_through) if tag == "finalized" else int(tag, 16)
        for block in self._blocks(number, number):
            return {
                "number": hex(number),
                "hash": f"0x{block.hash}",
                "timestamp": hex(block.time),
                "transactions": [f"0x{payment.tx}" for payment in block.payments[:1]],
                "gasUsed": hex(21000 * len(block.payments)),
                "logsBloom": _bloom(block),
            }
        return None

    def _fee_history(self, count, newest, percentiles):
        first = int(newest, 16) - int(count, 16) + 1
        ratios = [len(block.payments) / 100 for block in self._blocks(first, int(newest, 16))]
        return {"oldestBlock": hex(first), "gasUsedRatio": ratios}

    def _receipt_by_hash(self, tx_hash):
        for block in self._blocks(self.pruned_before, len(self._chain.blocks)):
            if block.payments and f"0x{block.payments[0].tx}" == tx_hash and block.number >= self.unindexed_before:
                return self._receipt(block)
        return None

    def _block_receipts(self, number):
        for block in self._blocks(int(number, 16), int(number, 16)):
            return [self._receipt(block)] if block.payments and block.number >= self.pruned_before else []
        return None

    def _receipt(self, block):
        receipt = _place(block) | {"status": "0x1", "logs": _logs_in(block), "logsBloom": _bloom(block)}
        return receipt | {field: {"logs": [], "logsBloom": "0x00"}[field] for field in self.loses_from_receipts}

    def _logs(self, query):
        contracts, topics = query.get("address"), query.get("topics")
        first, last = int(query["fromBlock"], 16), int(query["toBlock"], 16)
        first = max(first, self.pruned_before, self.filters_pruned_before if contracts or topics else 0)
        blocks = self._blocks(first, min(last, self.logs_through, self.stale_through if topics else inf))
        if self.slips and topics:
            blocks = [block for block in blocks if not (first < block.number < last and _slips_past(block))]
        logs = [log for block in blocks for log in _logs_in(block) if not contracts or log["address"] in contracts]
        return [log for log in logs if not topics[2:] or log["topics"][2] in topics[2]][: self.max_logs]


def _slips_past(block):
    """Only once, whichever node is asked: nobody could notice a payment that every reading misses in this way."""
    is_first_time, block.has_slipped = not block.has_slipped, True
    return is_first_time


def _logs_in(block):
    return [
        _place(block)
        | {"address": payment.contract, "logIndex": hex(payment.index), "data": _word(int(payment.raw))}
        | {"topics": [TRANSFER, _word(int(payment.sender, 16)), _word(int(payment.address, 16))]}
        for payment in block.payments
        if payment.contract
    ]


def _place(block):
    tx_hash = f"0x{block.payments[0].tx}"
    return {"transactionHash": tx_hash, "blockNumber": hex(block.number), "blockHash": f"0x{block.hash}"}


def _bloom(block):
    """It shows only whether there are logs. With every bit set, it rules none out."""
    return "0x" + ("ff" if any(payment.contract for payment in block.payments) else "00") * 256


def _word(number):
    return f"0x{number:064x}"
