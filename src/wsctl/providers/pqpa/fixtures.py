from collections.abc import Callable, Mapping

from wsctl.providers.fixtures import Fixtures, Payload, Sketch


def _base(sketch: Sketch, kind: str) -> Payload:
    return {
        "event": kind,
        "id": sketch.rng.randrange(10**12, 10**15),  # above real ids, and exact in JavaScript
        "applicationId": 1024,
        "chainId": 11,
        "chainTokenId": 50,
        "amount": sketch.amount,
        "txHash": f"0x{sketch.hex(64)}",
    }


def _address(sketch: Sketch) -> str:
    return sketch.address or f"0x{sketch.hex(40)}"


def _recharge(sketch: Sketch, *statuses: str) -> list[Payload]:
    base = _base(sketch, "recharge") | {"address": _address(sketch), "blockHeight": 19384712}
    depth = {"PENDING": (1, 12), "CONFIRMED": (12, 12), "SETTLED": (-1, -1), "FAILED": (0, 12)}
    return [
        base | {"txStatus": status, "confirmations": depth[status][0], "minConfirmations": depth[status][1]}
        for status in statuses
    ]


def _withdraw(sketch: Sketch, outcome: str) -> list[Payload]:
    order = sketch.reference or f"ORDER_{sketch.hex(12)}"
    base = _base(sketch, "withdraw") | {"appOrderNo": order, "toAddress": _address(sketch)}
    return [base | {"status": status} for status in ("BROADCASTED", "CONFIRMING", outcome)]


def _collect(sketch: Sketch) -> Payload:
    base = _base(sketch, "collect")
    return base | {
        "requestId": base["id"],
        "itemId": base["id"],
        "stage": "HOT_GATHER",
        "fromAddressId": 30001,
        "fromAddress": _address(sketch),
        "toAddress": f"0x{sketch.hex(40)}",
        "status": "SUCCESS",
        "failureReasonCode": None,
        "failureReasonMessage": None,
        "retryTimes": 0,
        "gasFee": "0.0031",
        "gasFeeCurrency": "MATIC",
        "gasFunding": None,
        "relatedRechargeIds": [],
        "createdTime": sketch.time.removesuffix("Z"),
        "finishedTime": sketch.time.removesuffix("Z"),
    }


def _chain_event(sketch: Sketch) -> Payload:
    return _base(sketch, "chain_event") | {
        "subscriptionId": 33,
        "contractAddress": f"0x{sketch.hex(40)}",
        "fromAddress": f"0x{sketch.hex(40)}",
        "toAddress": _address(sketch),
        "blockHeight": 19384800,
        "directionMatched": "IN",
        "addressNature": "EOA",
    }


class PqpaFixtures(Fixtures):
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

    def by_type(self) -> Mapping[str, Callable[[Sketch], Payload]]:
        return {
            "recharge": lambda sketch: self.deposit(sketch)[-1],
            "withdraw": lambda sketch: self.withdrawal(sketch)[-1],
            "collect": _collect,
            "chain_event": _chain_event,
        }


FIXTURES = PqpaFixtures()
