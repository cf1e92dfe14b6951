"""WaaS's document abridges the transaction object. Only `id`, `kind` and `status` are its own here; the
other fields borrow their names from its other events, and WITHDRAWAL and FAILED are stand-ins."""

import uuid
from collections.abc import Callable, Mapping
from functools import reduce

from wsctl.providers.amounts import to_raw
from wsctl.providers.fixtures import Fixtures, Payload, Scenario, Sketch, Terms
from wsctl.providers.waas.events import transaction_paths


def envelope(sketch: Sketch, event_type: str, data: Payload) -> Payload:
    return {
        "eventId": sketch.uuid(),
        "type": event_type,
        "tenantId": sketch.tenant_id,
        "createdAt": sketch.time,
        "data": data,
    }


def _address(sketch: Sketch) -> str:
    return sketch.address or sketch.evm_address()


def _wallet_id(address: str) -> str:
    """The same for every event about one address."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, address))


def _amount_raw(sketch: Sketch) -> str:
    return str(to_raw(sketch.amount, sketch.decimals))


def _transaction(sketch: Sketch, kind: str, status: str) -> Payload:
    address = _address(sketch)
    facts = {
        "amount_raw": _amount_raw(sketch),
        "asset": "USDT",
        "network": sketch.network or "ethereum",
        "address": address,
        "tx_hash": sketch.evm_hash(),
        "reference": sketch.reference,
        "created_at": sketch.time,
    }
    transaction: Payload = {"id": sketch.uuid(), "kind": kind, "status": status, "walletId": _wallet_id(address)}
    paths = transaction_paths(sketch.options)
    for name, value in facts.items():
        *parents, key = paths[name].split(".")
        reduce(lambda holder, parent: holder.setdefault(parent, {}), parents, transaction)[key] = value
    return transaction


def _life(sketch: Sketch, kind: str, first: str, last: str) -> list[Payload]:
    transaction = _transaction(sketch, kind, first)
    return [
        envelope(sketch, "TRANSACTION_CREATED", transaction),
        envelope(sketch, "TRANSACTION_STATUS_UPDATED", transaction | {"status": last}),
    ]


def _wallet_created(sketch: Sketch) -> Payload:
    address = _address(sketch)
    wallet = {"walletId": _wallet_id(address), "chainFamily": "EVM", "address": address}
    return envelope(sketch, "WALLET_CREATED", wallet)


def _manual_credit(sketch: Sketch) -> Payload:
    money = {"walletId": _wallet_id(_address(sketch)), "assetId": "USDT", "amountRaw": _amount_raw(sketch)}
    return envelope(sketch, "MANUAL_DEPOSIT_CREDITED", {"caseId": sketch.uuid(), **money})


class WaasFixtures(Fixtures):
    terms = Terms(
        key="data.id", final="data.status is COMPLETED", incoming="data.kind is DEPOSIT", reversal="DEPOSIT_REVERSED"
    )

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

    def scenarios(self) -> dict[str, Scenario]:
        # An event carries the transaction as it is at delivery, so a late TRANSACTION_CREATED says COMPLETED too.
        return super().scenarios() | {"late-snapshot": lambda s: _life(s, "DEPOSIT", "COMPLETED", "COMPLETED")}

    def by_type(self) -> Mapping[str, Callable[[Sketch], Payload]]:
        return {
            "TRANSACTION_CREATED": lambda s: self.deposit(s)[0],
            "TRANSACTION_STATUS_UPDATED": lambda s: self.deposit(s)[1],
            "WALLET_CREATED": _wallet_created,
            "DEPOSIT_REVERSED": lambda s: self.reorg(s)[2],
            "MANUAL_DEPOSIT_CREDITED": _manual_credit,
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
