import hmac
import json
import shutil
import subprocess
import time

import httpx
import pytest

from benchmarks.harness import peak_megabytes, peer, row
from benchmarks.inbox import write_page
from benchmarks.load import deposits, flood, signed, wire
from tests.support import eventually, free_port
from tests.support.judges import walletshield_sample
from tests.support.postgres import postgres_running
from wsctl.providers import PROVIDERS

USUAL = 30_000
KEY = PROVIDERS["walletshield"].scheme.example_key


def requests(provider, count):
    return [wire(signed(provider, event)) for event in deposits(provider, count)]


def whole(url, batch, connections=64):
    load = flood(url, batch, connections)
    assert len(load.acknowledged) == len(batch), load.statuses
    return load


def listen(bench, provider, count, connections=64):
    batch = requests(provider, count)
    with bench.server("listen --port 0") as receiver:
        began, load = time.perf_counter(), whole(receiver.url, batch, connections)
        wait_until_decided(receiver, count)
        return load._replace(decided_per_second=count / (time.perf_counter() - began)), peak_megabytes(receiver)


def wait_until_decided(receiver, count):
    """A webhook is logged once it is decided."""
    with receiver.log.open("rb") as log:
        while count > 0:
            line = eventually(log.readline, 600)
            count -= b'"status":200' in (line if line.endswith(b"\n") else line + eventually(log.readline))


def sample(bench, connections=64, count=3000):
    with walletshield_sample(bench.folder, {KEY.id: KEY.secret}) as receiver:
        return whole(receiver.url, requests("walletshield", count), connections)


def beside(case, ours, name, theirs):
    row(case, ours[0], ours[1], name, theirs, ratios(ours[0], theirs))


def ratios(ours, theirs):
    decided = ours.decided_per_second / (theirs.decided_per_second or theirs.per_second)
    return f"{ours.per_second / theirs.per_second:.2f}× the rate, {decided:.2f}× decided"


def run(bench):
    theirs = sample(bench)
    for size in bench.sizes(USUAL):
        bench.profile("walletshield")
        beside(f"`listen`, {size:,} WalletShield", listen(bench, "walletshield", size), "sample receiver", theirs)
    for provider in ("pqpa", "waas"):
        bench.profile(provider)
        case = f"`listen`, {USUAL:,} {PROVIDERS[provider].title}"
        beside(case, listen(bench, provider, USUAL), "sample receiver", theirs)
    bench.profile("walletshield")
    beside("`listen`, one connection", listen(bench, "walletshield", 5000, 1), "sample receiver", sample(bench, 1))
    bench.profile("walletshield")
    beside(f"`listen`, {USUAL:,} WalletShield", listen(bench, "walletshield", USUAL), "`webhook`", go_webhook(bench))


def go_webhook(bench):
    """Debian's `webhook` checks an HMAC, and here runs nothing: a second rule fails, which it answers with 200."""
    program = shutil.which("webhook") or pytest.skip("Debian's webhook package is not installed")
    signature = {"source": "header", "name": "X-Signature"}
    checks = {"type": "payload-hmac-sha256", "secret": KEY.secret, "parameter": signature}
    never = {"type": "value", "value": "never", "parameter": {"source": "payload", "name": "event_type"}}
    hook = {
        "id": "hook",
        "execute-command": "/bin/true",
        "trigger-rule": {"and": [{"match": checks}, {"match": never}]},
    }
    (hooks := bench.folder / "hooks.json").write_text(json.dumps([hook]))
    batch, port = [], free_port()
    for request in (signed("walletshield", event) for event in deposits("walletshield", USUAL)):
        request.path = "/hooks/hook"
        request.headers["x-signature"] = hmac.digest(KEY.secret.encode(), request.body, "sha256").hex()
        batch.append(wire(request))
    with subprocess.Popen([program, "-hooks", hooks, "-ip", "127.0.0.1", "-port", str(port)]) as server:
        time.sleep(1)
        try:
            return whole(f"http://127.0.0.1:{port}", batch)
        finally:
            server.terminate()


def on_postgres(bench):
    with postgres_running() as cluster:
        bench.profile("walletshield", f"--store {cluster.url}")
        beside(
            f"`listen` on PostgreSQL, {USUAL:,}", listen(bench, "walletshield", USUAL), "sample receiver", sample(bench)
        )
        drain(bench, "PostgreSQL", 20_000, f"--store {cluster.url}")


def forwarding(bench):
    for size in bench.sizes(10_000):
        drain(bench, "SQLite", size)


def drain(bench, engine, size, options=""):
    bench.profile("walletshield", options)
    with bench.server(peer("app")) as app, httpx.Client(trust_env=False) as client:
        bench.wsctl(f"forwards enable {app.url} --since 1h")
        write_page(bench.folder / "page.json", size)
        bench.wsctl("events import page.json --trust")
        with bench.server("listen --port 0") as receiver:
            started = time.perf_counter()
            eventually(lambda: client.get(app.url).json() == size, 600)
            rate = size / (time.perf_counter() - started)
            row(f"forwarding from {engine}, {size:,}", f"{rate:,.0f}/s", peak_megabytes(receiver))
