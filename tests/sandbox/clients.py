"""Bare clients, signed by hand so that they share no code with the sandbox."""

import hmac
import time
import uuid
from hashlib import sha256

import httpx

from tests.support import eventually
from tests.support.accounts import API_KEYS, API_SECRETS

WALLET = "0x" + "22" * 20
TRON_WALLET = "TD5gsCwxykWsLN9aPrq2TAfNjByuZKYp4E"
NOWHERE = "https://client.example.invalid/hook"


class Client(httpx.Client):
    def __init__(self, sandbox, provider):
        hooks = {"request": [self.prepare]}
        super().__init__(base_url=sandbox.base_url(provider), event_hooks=hooks, trust_env=False, verify=False)
        self.key, self.secret, self.skew = API_KEYS[provider], API_SECRETS.get(provider), 0

    def sign(self, request, target, names):
        stamp, nonce = str(int((time.time() + self.skew) * 1000)), uuid.uuid4().hex
        message = "\n".join([request.method, target, stamp, nonce, sha256(request.content).hexdigest()])
        signature = hmac.digest(self.secret.encode(), message.encode(), "sha256").hex()
        request.headers.update(dict(zip(names, (self.key, stamp, nonce, signature), strict=True)))

    def settled(self, count=1, **fields):
        """The deliveries, once this many have these values."""

        def found():
            rows = [row for row in self.deliveries() if fields.items() <= row.items()]
            return len(rows) >= count and rows

        return eventually(found, 10)


class Waas(Client):
    def __init__(self, sandbox):
        super().__init__(sandbox, "waas")

    def prepare(self, request):
        names = [f"X-Example-{name}" for name in ("Key", "Time", "Nonce", "Signature")]
        self.sign(request, request.url.raw_path.decode(), names)

    def register(self, url, **fields):
        return self.post("/v1/webhooks", json={"url": url, **fields}).raise_for_status().json()["id"]

    def deliveries(self, **query):
        return self.get("/v1/webhooks/deliveries", params=query).json()["items"]


class Pqpa(Client):
    def __init__(self, sandbox):
        super().__init__(sandbox, "pqpa")

    def prepare(self, request):
        self.sign(request, request.url.path, ("X-Api-Key", "X-Timestamp", "X-Nonce", "X-Signature"))

    def deliveries(self, page=1):
        return self.get("/sandbox-only/tasks", params={"page": page}).json()["data"]["list"]


class WalletShield(Client):
    def __init__(self, sandbox):
        super().__init__(sandbox, "walletshield")

    def prepare(self, request):
        request.headers["Authorization"] = f"Bearer {self.key}"
        request.headers.setdefault("Idempotency-Key", uuid.uuid4().hex)

    def data(self, path, **query):
        return self.get(path, params=query).raise_for_status().json()["data"]

    def register(self, url):
        return self.post("/v1/webhook-endpoints", json={"url": url}).raise_for_status().json()["data"]

    def set_status(self, endpoint, status):
        self.patch(f"/v1/webhook-endpoints/{endpoint['id']}", json={"status": status}).raise_for_status()

    def ask_to_watch(self, endpoint, **terms):
        usual = {"network": "ethereum-sepolia", "asset": "USDT", "address": WALLET}
        return self.post("/v1/subscriptions", json=usual | {"webhook_endpoint_id": endpoint["id"]} | terms)

    def watch(self, endpoint, **terms):
        return self.ask_to_watch(endpoint, **terms).raise_for_status().json()["data"]

    def deliveries(self, **query):
        return self.data("/v1/deliveries", **query)


def refusal(response):
    body = response.json()
    return response.status_code, body.get("error", body)["code"]
