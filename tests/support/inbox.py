"""Profiles that receive, and ways to put events into them."""

import json
import os
import resource
import signal
from contextlib import closing
from decimal import Decimal
from itertools import count
from pathlib import Path

import httpx

from tests.support import eventually, wire
from wsctl.store.sqlite import Sqlite

BACKUP_PASSPHRASE = {"WSCTL_EXPORT_PASSPHRASE": "for the backup"}
_numbers = count()


TRUSTED = {
    "walletshield": [(network, "USDT") for network in ("ethereum-mainnet", "bsc-mainnet", "tron-mainnet")],
    "waas": [(network, "USDT", "--decimals", 6) for network in ("*", "ethereum")],
    "pqpa": [("chain:11", "token:50")],
}


def trust(wsctl, provider, name=None):
    """Lets the profile credit the assets of the samples and the sandbox on the provider's word."""
    for asset in TRUSTED[provider]:
        wsctl("assets set --trust-provider -p", name or provider, *asset)


def give_example_key(wsctl, provider):
    slot = ["api-secret"] if provider == "pqpa" else ["webhook-key", "--key-id", wire.KEY_IDS[provider]]
    wsctl("keys set", *slot, stdin=wire.KEYS[provider])


def receiving(wsctl, provider, *options, name=None, trusting=True):
    """Makes an active profile that has the example key and no API to talk to."""
    name = name or provider
    tenant = ["--tenant-id", wire.TENANT] if provider == "waas" else []
    wsctl("profile add", name, "--provider", provider, "--base-url", "http://127.0.0.1:9", *tenant, *options)
    wsctl("profile use", name)
    give_example_key(wsctl, provider)
    if trusting:
        trust(wsctl, provider, name)
    return name


def subscribed(wsctl, sandbox, url, *options, network="bsc-mainnet", profile=()):
    """Makes a WalletShield profile with one endpoint and one subscription, and returns their ids."""
    sandbox.add_profile(wsctl, "walletshield", None, *profile)
    endpoint = wsctl.json("walletshield webhooks register --url", url)["id"]
    watch = ["--endpoint", endpoint, "--network", network, "--address", wire.WALLET, *options]
    return endpoint, wsctl.json("walletshield subscriptions create", *watch)["id"]


def push(wsctl, provider, *events):
    captures = "".join(json.dumps(wire.sign(provider, event)) + "\n" for event in events)
    return wsctl.json("events import -", stdin=captures)


def signed_deposits(numbers, stage="finalized", **changes):
    """WalletShield's webhooks, as they go over the wire."""
    return [wire.raw(wire.sign("walletshield", wire.activity(stage, number, **changes))) for number in numbers]


def pull(wsctl, *rows, field="data"):
    Path("page.json").write_text(json.dumps({field: [*map(wire.pulled, rows)], "has_more": False}))
    return wsctl.json("events import page.json --trust")


def sql(wsctl, name, statement, *params):
    with closing(Sqlite(wsctl.home / f"{name}.db")) as db:
        return db.query(statement, *params)


def allow_many_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(8192, hard)), hard))


class Listener:
    """`wsctl listen` as a process."""

    def __init__(self, wsctl, *options, port=0, sync=False, **settings):
        self._log = Path(f"listen{next(_numbers)}.log").absolute()
        with self._log.open("w") as out:
            schedule = [] if sync else ["--sync-every", "0"]
            self.process = wsctl.start("listen --port", port, *schedule, *options, stdout=out, **settings)
        self.url = eventually(self._url)
        self.port = int(self.url.rpartition(":")[2])
        self.http = httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=20)

    def post(self, capture, path=None):
        return self.http.post(path or capture["path"], content=capture["body"].encode(), headers=capture["headers"])

    def send(self, provider, event, **settings):
        return self.post(wire.sign(provider, event, **settings)).status_code

    def lines(self):
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]

    def wait_until_decided(self, count):
        """Until that many acknowledged webhooks are in its log."""
        eventually(lambda: sum(line.get("status") == 200 for line in self.lines()) >= count)

    def family(self):
        """Its process id, and its writers'."""
        files = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [self.process.pid, *(int(pid) for file in files for pid in file.read_text().split())]

    def kill(self):
        for pid in self.family():
            os.kill(pid, signal.SIGKILL)
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0
        assert self.process.stderr.read() == ""

    def _url(self):
        assert self.process.poll() is None, self.process.stderr.read()
        return next((line["url"] for line in self.lines() if "url" in line), None)


def verdicts(wsctl, *options):
    """Each transfer by its id, as `creditable`, or as its `why_not` and the codes of its holds."""
    found = {}
    for transfer in reversed(wsctl.json("transfers list", *options)):
        assert transfer["creditable"] == (transfer["why_not"] is None)
        words = [transfer["why_not"] or "creditable", *(hold["code"] for hold in transfer["holds"])]
        found[transfer["id"]] = ", ".join(sorted(filter(None, [found.get(transfer["id"]), " ".join(words)])))
    return found


def paid_in(wsctl):
    """The sum of what came in, whether or not a hold leaves it incomplete."""
    totals = wsctl.json("transfers totals", status=None)
    return sum(Decimal(total["amount"] or 0) for total in totals if total["direction"] == "in")


def queued(wsctl):
    """The type of each message in the queue, with a + if it says `creditable`."""
    return [
        message["type"].removeprefix("transfer.") + "+" * message["raw"]["data"].get("creditable", False)
        for message in wsctl.json("forwards list")
        if message["state"] != "superseded"
    ]


def restore(wsctl, name, backup, *options):
    """Puts the backup in the place of the profile."""
    wsctl("profile remove --delete-events --yes", name)
    wsctl("profile import", name, backup, *options, env=BACKUP_PASSPHRASE)
