"""`listen` with a node: what the app hears, whatever the node and the machine do."""

import json
import random
import time
from decimal import Decimal
from pathlib import Path

import httpx

from tests.chain.proxy import BLINDING, KEY, QUIRKS, RECEIPT
from tests.support import eventually, free_port
from tests.support.evm import FINALITY, worth
from tests.support.inbox import Listener, receiving, verdicts


def messages(app):
    """Each once, as an app that deduplicates sees them."""
    return [*{request.headers["webhook-id"]: json.loads(request.body) for request in [*app.requests]}.values()]


def balance(app):
    latest = {message["data"]["credit_key"]: message["data"] for message in messages(app)}
    return sum(Decimal(data["amount"]) for data in latest.values() if data["creditable"])


def metric(port, name):
    lines = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text.splitlines()
    assert KEY not in "".join(lines)
    return next((float(line.split()[-1]) for line in lines if line.startswith(f"wsctl_{name}{{")), None)


def test_a_true_deposit_is_forwarded_once_within_seconds_of_finality(wsctl, node, proxy, checked, app):
    checked()
    wsctl("forwards enable", app.url)
    listener = Listener(wsctl, "--metrics-port", port := free_port(), "--debug")
    tx = node.pay()
    node.mine()
    assert listener.send("walletshield", node.activity(tx)) == 200
    eventually(lambda: "not final" in wsctl.json("transfers show act_1")["chain_detail"])
    assert (metric(port, "chain_waiting_deposits"), metric(port, "node_up"), app.requests) == (1, 1, [])
    assert metric(port, "chain_oldest_waiting_timestamp_seconds") <= time.time()
    proxy.play("another chain")
    eventually(lambda: metric(port, "node_wrong_chain"))
    assert metric(port, "node_up") == 0
    proxy.play(None)
    eventually(lambda: metric(port, "node_up"))
    node.finalize()
    eventually(lambda: app.requests, seconds=5)
    assert [(m["type"], m["data"]["chain_status"]) for m in messages(app)] == [("transfer.final", "verified")]
    assert (len(app.requests), proxy.calls[RECEIPT]) == (1, 2)
    listener.stop()
    assert any("on another chain" in line.get("message", "") for line in listener.lines())
    for file in filter(Path.is_file, Path().rglob("*")):
        assert not any(secret.encode() in file.read_bytes() for secret in (KEY, proxy.url.split("/")[2])), file


def test_a_node_that_is_added_while_it_runs_costs_nothing_while_idle(wsctl, node, proxy):
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl, "--scan-every", "0.05s")
    wsctl("chain add bsc-mainnet", stdin=proxy.url)
    eventually(lambda: proxy.calls["eth_chainId"] == 3)  # two for `add`, and one with the final block for `listen`
    calls = proxy.calls.total()
    time.sleep(1)
    assert proxy.calls.total() == calls
    tx = node.pay()
    node.finalize()
    listener.send("walletshield", node.activity(tx))
    eventually(lambda: verdicts(wsctl) == {"act_1": "creditable"})


def test_the_scan_gives_a_pending_deposit_time_to_become_final(wsctl, node, checked):
    checked()
    listener = Listener(wsctl, "--scan-every", "0.05s")
    finished, abandoned = node.pay(), node.pay()
    node.mine()
    for number, tx in enumerate((finished, abandoned), 1):
        listener.send("walletshield", node.activity(tx, number, stage="detected"))
    node.finalize()
    eventually(lambda: wsctl.json("chain list")[0]["scanned_block"] == node.final_block())
    listener.send("walletshield", node.activity(finished))
    [found] = eventually(lambda: wsctl.json("transfers list --held"))
    assert "still has it as pending, as act_2" in found["hold"]
    assert verdicts(wsctl) == {"act_1": "creditable", "act_2": "not_final", found["id"]: "held unannounced"}


def test_of_two_receivers_one_asks_the_node(wsctl, node, proxy, checked, postgres):
    checked("walletshield", "--store", postgres)
    listeners = [Listener(wsctl, "--scan-every", "0") for _ in range(2)]
    eventually(lambda: all(len(listener.family()) == 3 for listener in listeners))
    hashes = [node.pay() for _ in range(20)]
    node.finalize()
    for number, tx in enumerate(hashes):
        listeners[number % 2].send("walletshield", node.activity(tx, number))
        time.sleep(0.05)
    eventually(lambda: len(wsctl.json("transfers list --creditable")) == 20)
    assert proxy.calls[RECEIPT] == 20


def test_the_app_ends_with_the_chains_balance_whatever_fails(wsctl, node, proxy, checked, app, store):
    checked("walletshield", *store)
    wsctl("forwards enable", app.url)
    rng, dice = random.Random(14), random.Random(41)
    faults = [fault for fault in (*BLINDING, *QUIRKS) if fault not in ("too much", "throttles")] + ["throttles briefly"]
    proxy.fault = lambda: dice.choice(faults) if dice.random() < 0.25 else None

    def start():
        return Listener(wsctl, "--scan-every", "0.2s", "--forward-timeout", "1s")

    def release():
        for transfer in wsctl.json("transfers list --held"):
            if transfer["holds"][0]["code"] == "unannounced":  # its webhook may come between these two commands
                wsctl("transfers release --yes", transfer["id"], status=None)

    listeners, late, paid = [start() for _ in range(2 if store else 1)], [], 0
    for round_ in range(6):
        amounts = [rng.randrange(1, 10**21) for _ in range(9)]
        hashes, paid = [node.pay(raw) for raw in amounts], paid + sum(amounts)
        node.mine(FINALITY - 1)
        events = [node.activity(tx, 100 * round_ + number) for number, tx in enumerate(hashes)]
        forged = node.activity(hashes[0], 100 * round_ + 99, tx_hash=f"0x{rng.getrandbits(256):064x}", **worth(10**24))
        due, late = late[:1], [*late[1:], *events[1:3]]  # and the first is lost
        for event in (*events[3:], forged, *due):
            assert rng.choice(listeners).send("walletshield", event) == 200
        time.sleep(rng.uniform(0.5, 1.5))
        release()
        listeners.pop(0).kill()
        listeners.append(start())
    node.finalize()
    for event in late:
        assert listeners[0].send("walletshield", event) == 200

    def is_settled():
        release()
        [chain] = wsctl.json("chain list")
        is_done = (chain["waiting"], chain["scanned_block"]) == (0, node.final_block())
        time.sleep(0.2)
        return (
            is_done
            and len(wsctl.json("transfers list --held")) == 6
            and not wsctl.json("forwards list --state pending")
        )

    eventually(is_settled, seconds=90)
    assert balance(app) == Decimal(paid) / 10**18
    assert len({m["data"]["credit_key"] for m in messages(app) if m["data"]["creditable"]}) == 54
    assert {t["holds"][0]["code"] for t in wsctl.json("transfers list --held")} == {"chain_mismatch"}
