import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from wsctl.providers.fixtures import Fixtures, Payload, Scenario, Sketch, Terms


def _record_id(sketch: Sketch) -> int:
    return sketch.rng.randrange(10**12, 10**15)  # above real ids, and exact in JavaScript


def _chain_id(sketch: Sketch) -> int:
    """PQPA knows a chain only by its own number, which wsctl writes as the network `chain:11`."""
    match = re.fullmatch(r"chain:([0-9]{1,18})", (sketch.network or "").lower())
    return int(match[1]) if match else 11


def _base(sketch: Sketch, kind: str) -> Payload:
    return {
        "event": kind,
        "id": _record_id(sketch),
        "applicationId": 1024,
        "chainId": _chain_id(sketch),
        "chainTokenId": 50,
        "amount": sketch.amount,
        "txHash": sketch.evm_hash(),
    }


def _address(sketch: Sketch) -> str:
    return sketch.address or sketch.evm_address()


def _recharge(sketch: Sketch, *statuses: str) -> list[Payload]:
    base = _base(sketch, "recharge") | {"address": _address(sketch), "blockHeight": 19384712 + sketch.blocks_later}
    depth = {"PENDING": (1, 12), "CONFIRMED": (12, 12), "SETTLED": (-1, -1), "FAILED": (0, 12)}
    return [
        base | {"txStatus": status, "confirmations": depth[status][0], "minConfirmations": depth[status][1]}
        for status in statuses
    ]


def _withdraw(sketch: Sketch, outcome: str) -> list[Payload]:
    order = sketch.reference or f"ORDER_{sketch.hex(12)}"
    base = _base(sketch, "withdraw") | {"appOrderNo": order, "toAddress": _address(sketch)}
    return [base | {"status": status} for status in ("BROADCASTED", "CONFIRMING", outcome)]


def collect(sketch: Sketch, recharge_ids: list[int]) -> Payload:
    base = _base(sketch, "collect")
    return base | {
        "requestId": base["id"],
        "itemId": base["id"],
        "stage": "HOT_GATHER",
        "fromAddressId": 30001,
        "fromAddress": _address(sketch),
        "toAddress": sketch.evm_address(),
        "status": "SUCCESS",
        "failureReasonCode": None,
        "failureReasonMessage": None,
        "retryTimes": 0,
        "gasFee": "0.0031",
        "gasFeeCurrency": "MATIC",
        "gasFunding": None,
        "relatedRechargeIds": recharge_ids,
        "createdTime": sketch.time.removesuffix("Z"),
        "finishedTime": sketch.time.removesuffix("Z"),
    }


def _chain_event(sketch: Sketch) -> Payload:
    return _base(sketch, "chain_event") | {
        "subscriptionId": 33,
        "contractAddress": sketch.evm_address(),
        "fromAddress": sketch.evm_address(),
        "toAddress": _address(sketch),
        "blockHeight": 19384800,
        "directionMatched": "IN",
        "addressNature": "EOA",
    }


class PqpaFixtures(Fixtures):
    terms = Terms(key="id", final="txStatus is SETTLED", incoming="event is recharge", reversal="txStatus FAILED")
    reverses_final_deposits = False

    def deposit(self, sketch: Sketch) -> list[Payload]:
        return _recharge(sketch, "PENDING", "CONFIRMED", "SETTLED")

    def reorg(self, sketch: Sketch) -> list[Payload]:
        """PQPA has no reversal: a recharge that leaves the chain ends FAILED."""
        return _recharge(sketch, "PENDING", "CONFIRMED", "FAILED")

    def withdrawal(self, sketch: Sketch) -> list[Payload]:
        return _withdraw(sketch, "SUCCESS")

    def failed_withdrawal(self, sketch: Sketch) -> list[Payload]:
        return _withdraw(sketch, "FAILED")

    def test(self, sketch: Sketch) -> Payload:
        """PQPA has no test event. The nearest harmless one reports nothing leaving an address."""
        remark = {"wsctlRemark": sketch.reference} if sketch.reference else {}
        return _chain_event(sketch) | {"amount": "0", "directionMatched": "OUT"} | remark

    def unknown_type(self, sketch: Sketch) -> Payload:
        return _base(sketch, "wsctl_unknown_type") | {"amount": "0"}

    def scenarios(self) -> dict[str, Scenario]:
        return super().scenarios() | {"sweep": self._sweep}

    def _sweep(self, sketch: Sketch) -> list[Payload]:
        """A recharge that is collected before it settles, as in PQPA's pass-through mode."""
        *pending, settled = self.deposit(sketch)
        return [*pending, collect(replace(sketch, address=settled["address"]), [settled["id"]]), settled]

    def by_type(self) -> Mapping[str, Callable[[Sketch], Payload]]:
        return {
            "recharge": lambda sketch: self.deposit(sketch)[-1],
            "withdraw": lambda sketch: self.withdrawal(sketch)[-1],
            "collect": lambda sketch: collect(sketch, [_record_id(sketch)]),
            "chain_event": _chain_event,
        }


FIXTURES = PqpaFixtures()
