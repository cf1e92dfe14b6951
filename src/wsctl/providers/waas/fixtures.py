"""WaaS's document abridges the transaction object. Only `id`, `kind` and `status` are its own here; the
other fields borrow their names from its other events, and WITHDRAWAL and FAILED are stand-ins."""

from collections.abc import Callable, Mapping

from wsctl.providers.amounts import to_raw
from wsctl.providers.fixtures import Fixtures, Payload, Sketch


def envelope(sketch: Sketch, event_type: str, data: Payload) -> Payload:
    return {
        "eventId": sketch.uuid(),
        "type": event_type,
        "tenantId": sketch.tenant_id,
        "createdAt": sketch.time,
        "data": data,
    }


def _address(sketch: Sketch) -> str:
    return sketch.address or f"0x{sketch.hex(40)}"


def _money(sketch: Sketch) -> Payload:
    return {"walletId": sketch.uuid(), "assetId": "USDT", "amountRaw": str(to_raw(sketch.amount, 6))}


def _life(sketch: Sketch, kind: str, first: str, last: str) -> list[Payload]:
    transaction = {
        "id": sketch.uuid(),
        "kind": kind,
        "status": first,
        **_money(sketch),
        "networkKey": sketch.network or "ethereum",
        "address": _address(sketch),
        "txHash": f"0x{sketch.hex(64)}",
        "customerRefId": sketch.reference,
        "createdAt": sketch.time,
    }
    return [
        envelope(sketch, "TRANSACTION_CREATED", transaction),
        envelope(sketch, "TRANSACTION_STATUS_UPDATED", transaction | {"status": last}),
    ]


class WaasFixtures(Fixtures):
    def deposit(self, sketch: Sketch) -> list[Payload]:
        return _life(sketch, "DEPOSIT", "CONFIRMING", "COMPLETED")

    def reorg(self, sketch: Sketch) -> list[Payload]:
        events = self.deposit(sketch)
        return [*events, envelope(sketch, "DEPOSIT_REVERSED", {"depositId": events[0]["data"]["id"]})]

    def withdrawal(self, sketch: Sketch) -> list[Payload]:
        return _life(sketch, "WITHDRAWAL", "SUBMITTED", "COMPLETED")

    def failed_withdrawal(self, sketch: Sketch) -> list[Payload]:
        return _life(sketch, "WITHDRAWAL", "SUBMITTED", "FAILED")

    def test(self, sketch: Sketch) -> Payload:
        return envelope(
            sketch,
            "WEBHOOK_TEST",
            {"message": sketch.reference or "test event from WaaS", "endpointId": sketch.uuid()},
        )

    def unknown_type(self, sketch: Sketch) -> Payload:
        return envelope(sketch, "WSCTL_UNKNOWN_TYPE", {})

    def by_type(self) -> Mapping[str, Callable[[Sketch], Payload]]:
        return {
            "TRANSACTION_CREATED": lambda s: self.deposit(s)[0],
            "TRANSACTION_STATUS_UPDATED": lambda s: self.deposit(s)[1],
            "WALLET_CREATED": lambda s: envelope(
                s, "WALLET_CREATED", {"walletId": s.uuid(), "chainFamily": "EVM", "address": _address(s)}
            ),
            "DEPOSIT_REVERSED": lambda s: self.reorg(s)[2],
            "MANUAL_DEPOSIT_CREDITED": lambda s: envelope(
                s, "MANUAL_DEPOSIT_CREDITED", {"caseId": s.uuid(), **_money(s)}
            ),
            "VAULT_GAS_LOW": lambda s: envelope(
                s,
                "VAULT_GAS_LOW",
                {
                    "networkKey": s.network or "ethereum",
                    "address": _address(s),
                    "assetId": "ETH",
                    "balanceRaw": str(10**15),
                    "recommendedMinRaw": str(10**17),
                },
            ),
            "WEBHOOK_TEST": self.test,
        }


FIXTURES = WaasFixtures()
