"""Made-up WaaS events.

WaaS documents only `id`, `kind` and `status` of a transaction. The names of its other fields are borrowed from WaaS's
other events, and the values WITHDRAWAL and FAILED are guesses.
"""

import uuid
from collections.abc import Callable, Mapping
from functools import reduce

from wsctl.providers.amounts import to_raw
from wsctl.providers.fixtures import EventSpec, Fixtures, Payload, Scenario, Vocabulary
from wsctl.providers.waas.events import transaction_paths


def envelope(spec: EventSpec, event_type: str, data: Payload) -> Payload:
    return {
        "eventId": spec.uuid(),
        "type": event_type,
        "tenantId": spec.tenant_id,
        "createdAt": spec.time,
        "data": data,
    }


def _address(spec: EventSpec) -> str:
    return spec.address or spec.evm_address()


def _wallet_id(address: str) -> str:
    """The same for every event about one address."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, address))


def _amount_raw(spec: EventSpec) -> str:
    return str(to_raw(spec.amount, spec.decimals))


def _transaction(spec: EventSpec, kind: str, status: str) -> Payload:
    address = _address(spec)
    facts = {
        "amount_raw": _amount_raw(spec),
        "asset": "USDT",
        "network": spec.network or "ethereum",
        "address": address,
        "tx_hash": spec.evm_hash(),
        "reference": spec.reference,
        "created_at": spec.time,
    }
    transaction: Payload = {"id": spec.uuid(), "kind": kind, "status": status, "walletId": _wallet_id(address)}
    paths = transaction_paths(spec.options)
    for name, value in facts.items():
        *parents, key = paths[name].split(".")
        reduce(lambda holder, parent: holder.setdefault(parent, {}), parents, transaction)[key] = value
    return transaction


def _life(spec: EventSpec, kind: str, first: str, last: str) -> list[Payload]:
    transaction = _transaction(spec, kind, first)
    return [
        envelope(spec, "TRANSACTION_CREATED", transaction),
        envelope(spec, "TRANSACTION_STATUS_UPDATED", transaction | {"status": last}),
    ]


def _wallet_created(spec: EventSpec) -> Payload:
    address = _address(spec)
    wallet = {"walletId": _wallet_id(address), "chainFamily": "EVM", "address": address}
    return envelope(spec, "WALLET_CREATED", wallet)


def _manual_credit(spec: EventSpec) -> Payload:
    money = {"walletId": _wallet_id(_address(spec)), "assetId": "USDT", "amountRaw": _amount_raw(spec)}
    return envelope(spec, "MANUAL_DEPOSIT_CREDITED", {"caseId": spec.uuid(), **money})


class WaasFixtures(Fixtures):
    vocabulary = Vocabulary(
        key="data.id",
        final="data.status is COMPLETED",
        incoming="data.kind is DEPOSIT",
        reversal="Take a credit back on DEPOSIT_REVERSED.",
    )
    key_orders = (
        "eventId type tenantId createdAt data",
        "id kind status",
        "walletId chainFamily address",
        "caseId walletId assetId amountRaw",
        "networkKey address assetId balanceRaw recommendedMinRaw",
        "message endpointId",
    )

    def deposit(self, spec: EventSpec) -> list[Payload]:
        return _life(spec, "DEPOSIT", "CONFIRMING", "COMPLETED")

    def reorg(self, spec: EventSpec) -> list[Payload]:
        events = self.deposit(spec)
        return [*events, envelope(spec, "DEPOSIT_REVERSED", {"depositId": events[0]["data"]["id"]})]

    def withdrawal(self, spec: EventSpec) -> list[Payload]:
        return _life(spec, "WITHDRAWAL", "SUBMITTED", "COMPLETED")

    def failed_withdrawal(self, spec: EventSpec) -> list[Payload]:
        return _life(spec, "WITHDRAWAL", "SUBMITTED", "FAILED")

    def test(self, spec: EventSpec) -> Payload:
        return envelope(
            spec,
            "WEBHOOK_TEST",
            {"message": spec.reference or "test event from WaaS", "endpointId": spec.uuid()},
        )

    def unknown_type(self, spec: EventSpec) -> Payload:
        return envelope(spec, "WSCTL_UNKNOWN_TYPE", {})

    def scenarios(self) -> dict[str, Scenario]:
        return super().scenarios() | {
            # An event carries the transaction as it is at delivery, so a late TRANSACTION_CREATED says COMPLETED too.
            "late-snapshot": lambda spec: _life(spec, "DEPOSIT", "COMPLETED", "COMPLETED"),
            "failed-deposit": lambda spec: _life(spec, "DEPOSIT", "CONFIRMING", "FAILED"),
        }

    def by_type(self) -> Mapping[str, Callable[[EventSpec], Payload]]:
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
