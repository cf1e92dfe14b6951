"""A small BSC node on loopback, and what each provider would say of a payment on it."""

import json
import time
from decimal import Decimal
from hashlib import sha256
from typing import NamedTuple

from tests.support import wire
from tests.support.evm import TOPIC, USDT, worth
from wsctl.times import rfc3339

ALICE, BOB, STRANGER, PAYER = (f"0x{digits * 20}" for digits in ("a1", "b0", "55", "33"))
OTHER_TOKEN = "0x" + "70" * 20
DAY = 86400
_OWNERS = {ALICE: "alice", BOB: "bob"}


def _hash(*what):
    return f"0x{sha256(repr(what).encode()).hexdigest()}"


def units(amount):
    """An amount of USDT on BSC, in both of WalletShield's forms."""
    return worth(int(Decimal(amount).scaleb(18)))


class Payment(NamedTuple):
    to: str
    amount: int
    sender: str
    token: str
    tx_hash: str
    block: int
    block_hash: str
    time: float

    @property
    def log(self):
        """Its `chain_ref`, which is also the id of its finding."""
        return f"bsc-mainnet:{self.tx_hash}:0"

    def activity(self, number=1, stage="finalized", **changes):
        """WalletShield's event. Its ids end with `number`."""
        said = {"tx_hash": self.tx_hash, "block_number": self.block, "block_hash": self.block_hash, "event_index": 0}
        said |= {"address": self.to, "from": self.sender, "token_contract": self.token, **units(self.amount)}
        said |= {"block_time": rfc3339(int(self.time)), "occurred_at": rfc3339(time.time())}
        said |= {"subscription_id": f"sub_{self.to[-4:]}", "client_reference": _OWNERS.get(self.to)}
        return wire.activity(stage, number, **wire.ON_BSC | said | changes)

    def recharge(self, number=1, **changes):
        said = {"address": self.to, "amount": str(self.amount), "txHash": self.tx_hash, "blockHeight": self.block}
        return wire.sample("pqpa", "recharge", id=number, **said | changes)

    def transaction(self, number=1, event_id=None, status="COMPLETED", **changes):
        """WaaS's event. A change to None leaves the field out."""
        said = {"id": f"tx-{number}", "assetId": "USDT", "networkKey": "bsc", "address": self.to}
        said |= {"amountRaw": units(self.amount)["amount_raw"], "txHash": self.tx_hash, "fromAddress": self.sender}
        data = {name: value for name, value in (said | changes).items() if value is not None}
        return wire.transaction(status, event_id or f"evt-{number}", **data) | {"createdAt": rfc3339(time.time())}


class Node:
    """A handler for `receiver_running`. Each payment has a block of its own, which is final at once."""

    def __init__(self):
        self.url, self.is_down = None, False
        self.decimals = {USDT: 18}
        self.head = 13_000_000  # after the first block of any subscription in the sandbox
        self._payments = {}

    def invent(self, to, amount, sender=PAYER, token=USDT, age=0):
        """A payment that the chain does not have. The block that it names is final, and empty."""
        self.head += 1
        place = _hash("transaction", self.head), self.head, _hash("block", self.head)
        return Payment(to, amount, sender, token, *place, time.time() - age)

    def pay(self, *what, **details):
        payment = self._payments[self.head] = self.invent(*what, **details)
        return payment

    def undo(self, payment):
        del self._payments[payment.block]

    def __call__(self, request):
        if self.is_down:
            return 500, "down"
        asked = json.loads(request.body)
        return 200, json.dumps([*map(self._answer, asked)] if isinstance(asked, list) else self._answer(asked))

    def _answer(self, call):
        method = {
            "eth_chainId": lambda: hex(56),
            "eth_getBlockByNumber": self._block,
            "eth_getTransactionReceipt": self._receipt,
            "eth_getBlockReceipts": lambda tag: [self._receipt(self._payments[int(tag, 16)].tx_hash)],
            "eth_feeHistory": lambda *_: None,
            "eth_getLogs": self._logs,
            "eth_call": self._decimals,
        }[call["method"]]
        return {"jsonrpc": "2.0", "id": call["id"], "result": method(*call["params"])}

    def _decimals(self, call, _):
        is_answered = call["data"] == "0x313ce567" and call["to"] in self.decimals
        return f"0x{self.decimals[call['to']]:064x}" if is_answered else "0x"

    def _block(self, tag, _):
        if (number := int(tag, 16) if tag.startswith("0x") else self.head) > self.head:
            return None
        payment = self._payments.get(number)
        header = {"number": hex(number), "timestamp": hex(int(payment.time if payment else time.time()))}
        return header | {"hash": _hash("block", number), "transactions": [payment.tx_hash] if payment else []}

    def _receipt(self, tx_hash):
        found = (_place(p) | {"status": "0x1", "logs": [_log(p)]} for p in self._payments.values())
        return next((receipt for receipt in found if receipt["transactionHash"] == tx_hash), None)

    def _logs(self, wanted):
        blocks = range(int(wanted["fromBlock"], 16), int(wanted["toBlock"], 16) + 1)
        logs = [
            _log(p) for p in self._payments.values() if p.block in blocks and p.token in wanted.get("address", p.token)
        ]
        return [log for log in logs if len(wanted["topics"]) < 3 or log["topics"][2] in wanted["topics"][2]]


def _place(payment):
    return {"transactionHash": payment.tx_hash, "blockNumber": hex(payment.block), "blockHash": payment.block_hash}


def _log(payment):
    topics = [f"0x{word:0>64}" for word in (TOPIC, payment.sender[2:], payment.to[2:])]
    data = f"0x{int(units(payment.amount)['amount_raw']):064x}"
    return _place(payment) | {"address": payment.token, "topics": topics, "data": data, "logIndex": "0x0"}
