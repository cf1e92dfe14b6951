import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from wsctl.providers.fixtures import EventSpec, Fixtures, Payload, Scenario, Vocabulary


def _record_id(spec: EventSpec) -> int:
    return spec.rng.randrange(10**12, 10**15)  # above real ids, and exact in JavaScript


def _chain_id(spec: EventSpec) -> int:
    """PQPA knows a chain only by its own number, which wsctl writes as the network `chain:11`."""
    match = re.fullmatch(r"chain:([0-9]{1,18})", (spec.network or "").lower())
    return int(match[1]) if match else 11


def _base(spec: EventSpec, kind: str) -> Payload:
    return {
        "event": kind,
        "id": _record_id(spec),
        "applicationId": 1024,
        "chainId": _chain_id(spec),
        "chainTokenId": 50,
        "amount": spec.amount,
        "txHash": spec.evm_hash(),
    }


def _address(spec: EventSpec) -> str:
    return spec.address or spec.evm_address()


def _recharge(spec: EventSpec, *statuses: str) -> list[Payload]:
    base = _base(spec, "recharge") | {"address": _address(spec), "blockHeight": 19384712 + spec.blocks_later}
    depth = {"PENDING": (1, 12), "CONFIRMED": (12, 12), "SETTLED": (-1, -1), "FAILED": (0, 12)}
    return [
        base | {"txStatus": status, "confirmations": depth[status][0], "minConfirmations": depth[status][1]}
        for status in statuses
    ]


def _withdraw(spec: EventSpec, outcome: str) -> list[Payload]:
    order = spec.reference or f"ORDER_{spec.hex(12)}"
    base = _base(spec, "withdraw") | {"appOrderNo": order, "toAddress": _address(spec)}
    return [base | {"status": status} for status in ("BROADCASTED", "CONFIRMING", outcome)]


def collect(spec: EventSpec, recharge_ids: list[int]) -> Payload:
    base = _base(spec, "collect")
    return base | {
        "requestId": base["id"],
        "itemId": base["id"],
        "stage": "HOT_GATHER",
        "fromAddressId": 30001,
        "fromAddress": _address(spec),
        "toAddress": spec.evm_address(),
        "status": "SUCCESS",
        "failureReasonCode": None,
        "failureReasonMessage": None,
        "retryTimes": 0,
        "gasFee": "0.0031",
        "gasFeeCurrency": "MATIC",
        "gasFunding": None,
        "relatedRechargeIds": recharge_ids,
        "createdTime": spec.time.removesuffix("Z"),
        "finishedTime": spec.time.removesuffix("Z"),
    }


def _chain_event(spec: EventSpec) -> Payload:
    return _base(spec, "chain_event") | {
        "subscriptionId": 33,
        "contractAddress": spec.evm_address(),
        "fromAddress": spec.evm_address(),
        "toAddress": _address(spec),
        "blockHeight": 19384800,
        "directionMatched": "IN",
        "addressNature": "EOA",
    }


class PqpaFixtures(Fixtures):
    vocabulary = Vocabulary(
        key="id",
        final="txStatus is SETTLED",
        incoming="event is recharge",
        reversal="A CONFIRMED recharge can still end as FAILED.",
    )
    reverses_final_deposits = False
    key_orders = (
        "event id applicationId chainId chainTokenId address amount txHash blockHeight txStatus confirmations "
        "minConfirmations",
        "event id applicationId appOrderNo chainId chainTokenId toAddress amount txHash status",
        "event id requestId itemId applicationId chainId chainTokenId stage fromAddressId fromAddress toAddress "
        "amount txHash status failureReasonCode failureReasonMessage retryTimes gasFee gasFeeCurrency gasFunding "
        "relatedRechargeIds createdTime finishedTime",
        "id status txHash feeAddress userAddress amount failureReasonMessage",
        "event id subscriptionId applicationId chainId chainTokenId contractAddress fromAddress toAddress amount "
        "txHash blockHeight directionMatched addressNature",
    )

    def deposit(self, spec: EventSpec) -> list[Payload]:
        return _recharge(spec, "PENDING", "CONFIRMED", "SETTLED")

    def reorg(self, spec: EventSpec) -> list[Payload]:
        """PQPA has no reversal: a recharge that leaves the chain ends FAILED."""
        return _recharge(spec, "PENDING", "CONFIRMED", "FAILED")

    def withdrawal(self, spec: EventSpec) -> list[Payload]:
        return _withdraw(spec, "SUCCESS")

    def failed_withdrawal(self, spec: EventSpec) -> list[Payload]:
        return _withdraw(spec, "FAILED")

    def test(self, spec: EventSpec) -> Payload:
        """PQPA has no test event, so this is a `chain_event` for an outgoing amount of 0, which nobody would credit."""
        remark = {"wsctlRemark": spec.reference} if spec.reference else {}
        return _chain_event(spec) | {"amount": "0", "directionMatched": "OUT"} | remark

    def unknown_type(self, spec: EventSpec) -> Payload:
        return _base(spec, "wsctl_unknown_type") | {"amount": "0"}

    def scenarios(self) -> dict[str, Scenario]:
        return super().scenarios() | {"sweep": self._sweep}

    def _sweep(self, spec: EventSpec) -> list[Payload]:
        """A recharge that is collected before it settles, as in PQPA's pass-through mode."""
        *pending, settled = self.deposit(spec)
        return [*pending, collect(replace(spec, address=settled["address"]), [settled["id"]]), settled]

    def by_type(self) -> Mapping[str, Callable[[EventSpec], Payload]]:
        return {
            "recharge": lambda spec: self.deposit(spec)[-1],
            "withdraw": lambda spec: self.withdrawal(spec)[-1],
            "collect": lambda spec: collect(spec, [_record_id(spec)]),
            "chain_event": _chain_event,
        }


FIXTURES = PqpaFixtures()
