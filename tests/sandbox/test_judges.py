"""The providers' own sample code accepts what the sandbox sends."""

import json
import sqlite3
from contextlib import closing

from tests.sandbox.clients import NOWHERE, TRON_WALLET, WALLET
from tests.support import judges
from tests.support.accounts import API_SECRETS
from wsctl.providers import PROVIDERS

TRIGGER_ONLY = ("two-subscriptions", "retry-after-reorg")
SCENARIOS = {
    name: [scenario for scenario in provider.fixtures.scenarios() if scenario not in TRIGGER_ONLY]
    for name, provider in PROVIDERS.items()
}


def test_walletshields_receiver_accepts_deliveries_and_the_feed(sandbox, shield, tmp_path):
    with judges.walletshield_sample(tmp_path, {}) as sample:
        endpoint = shield.register(sample.url)
        sample.keyring.write_text(json.dumps({endpoint["signing_key_id"]: {"secret": endpoint["signing_secret"]}}))
        shield.watch(endpoint, notify_detected=True, client_reference="钱包")
        shield.watch(endpoint, network="tron-nile", address=TRON_WALLET)
        policy = {"mode": "confirmations", "additional_blocks": 5}
        shield.watch(endpoint, network="bsc-testnet", address=WALLET, confirmation_policy=policy)
        sent = sum(
            sandbox.emit("walletshield", scenario, network=network)["deliveries"]
            for network in ("ethereum-sepolia", "tron-nile", "bsc-testnet")
            for scenario in (*SCENARIOS["walletshield"], "wallet.balance.reconciled")
            if scenario not in ("unknown-type", "conflict")  # the sample rejects these
        )
        shield.settled(sent, status="delivered")
        with closing(sqlite3.connect(sample.database)) as db:
            states = dict(db.execute("SELECT chain_status, count(*) FROM activities GROUP BY 1"))
        assert states == {"detected": 1, "finalized": 22, "confirmed": 11, "reverted": 11}
        store = judges.walletshield_sample_module().ReceiverStore(sample.database)
        assert store.import_page(shield.get("/v1/events").json()) == 0, "pulled and pushed events are the same"


def test_waas_node_receiver_accepts_deliveries(sandbox, waas, tmp_path):
    with judges.waas_node_sample(tmp_path, waas.get("/v1/webhooks/public_key").json()["publicKey"]) as sample:
        waas.register(sample.url)
        waas.settled(sum(sandbox.emit("waas", name)["deliveries"] for name in SCENARIOS["waas"]), status="DELIVERED")


def test_waas_python_verifier_accepts_deliveries(sandbox, waas, hook):
    verify = judges.waas_python_verifier(sandbox.env("waas")["WAAS_WEBHOOK_PUBLIC_KEY_HEX"])
    waas.register(hook.url)
    waas.register(NOWHERE, events=["VAULT_GAS_LOW"])
    waas.settled(sandbox.emit("waas", "reorg", reference="客户")["deliveries"], status="DELIVERED")
    for request in hook.requests:
        signed = request.headers["x-waas-timestamp"], request.headers["x-waas-signature"]
        assert verify(request.body, *signed)
        assert not verify(request.body + b" ", *signed)


def test_pqpas_express_receiver_accepts_deliveries(sandbox, pqpa, tmp_path):
    with judges.pqpa_express_sample(tmp_path, API_SECRETS["pqpa"]) as sample:
        sandbox.set_pqpa_callback(f"{sample.url}?source=sandbox")
        sent = sum(sandbox.emit("pqpa", name)["deliveries"] for name in (*SCENARIOS["pqpa"], "collect"))
        pqpa.settled(sent, status="SUCCESS")
