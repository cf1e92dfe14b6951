"""What each provider says of a payment, and the lies that someone with its signing key can tell."""

from tests.auditor.chain import CHAIN, DECIMALS, FAKE_USDT, USDT
from tests.support import wire
from wsctl.providers.provider import Asset
from wsctl.times import rfc3339


def subscription_id(address):
    return f"sub_{address[-4:]}"


class WalletShield:
    name, token, coin = "walletshield", Asset(CHAIN, "USDT", CHAIN, "USDT", USDT, DECIMALS), None

    def event(self, payment, stage, owner):
        """`stage` is pending, final or reverted. `owner` is the customer who had the address."""
        status = {"pending": "detected", "final": "finalized", "reverted": "reverted"}[stage]
        place = {"tx_hash": f"0x{payment.tx}", "block_hash": f"0x{payment.block.hash}", "event_index": payment.index}
        place |= {"block_number": payment.block.number, "block_time": rfc3339(payment.block.time)}
        event = wire.activity(status, 100 * payment.number + payment.times_mined, address=payment.address)
        event |= wire.ON_BSC | place | _worth(payment.units) | {"from": payment.sender, "client_reference": owner}
        return event | {"subscription_id": subscription_id(payment.address), "occurred_at": place["block_time"]}

    def lies(self, event, payment, other):
        """Each is untrue in one fact. `other` has an address of ours, its customer, a hash, a number and a time."""
        reversal = {"event_type": "wallet.activity.reverted", "confirmation_status": "reverted"}
        reversal |= {"event_id": f"evt_{other.number}", "reverts_event_id": event["event_id"]}
        changes = [
            _worth(payment.units + 9000),
            {"decimals": 16, "amount": str(payment.units * 100)},
            {"address": other.address, "to": other.address},
            {"to": other.address},
            {"from": other.address},
            {"tx_hash": f"0x{other.hash}"},
            {"block_hash": f"0x{other.hash}"},
            {"block_number": payment.block.number + 1},
            {"block_time": rfc3339(other.time)},
            {"event_index": payment.index + 1},
            {"network": "ethereum-mainnet", "chain": "ETH"},
            {"token_contract": FAKE_USDT},
            {"activity_id": f"act_{other.number}"},
            {"subscription_id": subscription_id(other.address)},
            {"subscription_id": "sub_made_up"},
            {"client_reference": other.customer},
            {"direction": "out"},
            {"direction": "out", "activity_id": f"act_{other.number}", "event_id": f"evt_{other.number}"},
            {"event_kind": "mint"},
            reversal,
            reversal | {"schema_version": "2.0"},
        ]
        return [event | change for change in changes]

    def renamed(self, event, number):
        return event | {"event_id": f"evt_{number}"}


class Waas:
    name, token = "waas", Asset("bsc", "USDT", CHAIN, "USDT", USDT, DECIMALS)
    coin = Asset("bsc", "BNB", CHAIN, "BNB", None, DECIMALS, trust_provider=True)

    def event(self, payment, stage, owner):
        name = f"deposit-{payment.number}-{payment.times_mined}"
        if stage == "reverted":
            return wire.waas_event("DEPOSIT_REVERSED", depositId=name) | {"eventId": f"{name}-reversed"}
        data = {"id": name, "amountRaw": payment.raw, "assetId": "USDT" if payment.contract else "BNB"}
        data |= {"networkKey": "bsc", "address": payment.address, "txHash": f"0x{payment.tx}", "customerRefId": owner}
        status = {"pending": "CONFIRMING", "final": "COMPLETED"}[stage]
        created = {"createdAt": rfc3339(payment.block.time)}
        return wire.transaction(status, f"{name}-{stage}", **data, **created) | created

    def lies(self, event, payment, other):
        changes = [
            {"amountRaw": payment.raw + "0"},
            {"amountRaw": None},
            {"assetId": "USDC"},
            {"networkKey": "tron"},
            {"networkKey": None},
            {"address": other.address},
            {"address": None},
            {"txHash": f"0x{other.hash}"},
            {"txHash": None},
            {"customerRefId": other.customer},
            {"id": f"deposit-{other.number}"},
            {"kind": "WITHDRAWAL"},
            {"status": "REVERSED"},
        ]
        manual = {"caseId": other.number, "walletId": other.customer, "assetId": "USDT", "amountRaw": payment.raw}
        return [
            *(event | {"data": event["data"] | change} for change in changes),
            wire.waas_event("MANUAL_DEPOSIT_CREDITED", **manual) | {"eventId": f"manual-{other.number}"},
            event | {"type": "DEPOSIT_REVERSED_V2", "data": {"depositId": event["data"]["id"]}},
        ]

    def renamed(self, event, number):
        return event | {"eventId": f"event-{number}"}


class Pqpa:
    name, token = "pqpa", Asset("chain:11", "token:50", CHAIN, "USDT", USDT, DECIMALS)
    coin = Asset("chain:11", "token:1", CHAIN, "BNB", None, DECIMALS, trust_provider=True)

    def event(self, payment, stage, owner):
        fields = {"id": 100 * payment.number + payment.times_mined, "chainTokenId": 50 if payment.contract else 1}
        fields |= {"address": payment.address, "amount": f"{payment.units}.00", "txHash": f"0x{payment.tx}"}
        status = {"pending": "PENDING", "final": "SETTLED", "reverted": "FAILED"}[stage]
        return wire.sample("pqpa", "recharge", **fields, blockHeight=payment.block.number, txStatus=status)

    def lies(self, event, payment, other):
        changes = [
            {"amount": "9999"},
            {"chainId": 12},
            {"chainTokenId": 99},
            {"address": other.address},
            {"txHash": f"0x{other.hash}"},
            {"txHash": None},
            {"blockHeight": payment.block.number + 1},
            {"id": other.number},
            {"txStatus": "FAILED"},
            {"txStatus": "REFUNDED"},
        ]
        return [event | change for change in changes]

    def renamed(self, event, number):
        return event  # its events have no id of their own


def _worth(units):
    return {"amount": str(units), "amount_raw": str(units * 10**DECIMALS)}


PROVIDERS = [WalletShield(), Waas(), Pqpa()]
