"""The shop in examples/, behind `listen`."""

import os
import subprocess
import sys

import httpx
import pytest

from tests.support import ROOT, eventually, free_port, manual, wire
from tests.support.inbox import Listener, subscribed

SHOP = ROOT / "examples" / "shop"


@pytest.mark.parametrize("provider", wire.PROVIDERS)
def test_the_shop_passes_the_proof(wsctl, provider):
    ports = {"SHOP_PORT": str(free_port()), "LISTEN_PORT": str(free_port())}
    output = manual.bash(f"wsctl sandbox run --provider {provider} -- {SHOP}/prove.sh --strict --settle 1", **ports)
    assert "pass  reorg" in output


def test_an_order_is_paid_and_a_reversal_takes_that_back(wsctl, sandbox):
    port, shop_port = free_port(), free_port()
    subscribed(wsctl, sandbox, f"http://127.0.0.1:{port}/")
    wsctl(f"forwards enable http://127.0.0.1:{shop_port}/wsctl")
    env = os.environ | {"FORWARD_SECRET": wsctl("keys export forward-secret").out}
    with subprocess.Popen([sys.executable, "-B", SHOP / "shop.py", str(shop_port)], env=env) as process:
        try:
            Listener(wsctl, port=port)
            transport = httpx.HTTPTransport(retries=6)
            shop = httpx.Client(base_url=f"http://127.0.0.1:{shop_port}", transport=transport, trust_env=False)
            order = {"id": "1001", "address": wire.WALLET, "amount": "30"}
            attempts = [order | {"amount": "-1"}, order, order | {"id": "1002"}]
            assert [shop.post("/orders", json=attempt).status_code for attempt in attempts] == [400, 201, 409]

            def comes_to(status, received):
                eventually(lambda: [*shop.get("/orders/1001").json().values()][2:] == [received, status])

            sandbox.emit("walletshield", "deposit", amount="10")
            comes_to("underpaid", "10")
            sandbox.emit("walletshield", "reorg", amount="20", reversed_after=86400)
            comes_to("paid", "30")
            sandbox.advance(86400)
            comes_to("underpaid", "10")
        finally:
            process.kill()


def test_the_manuals_handler_is_the_shops():
    page, handler = ROOT / "docs" / "forwarding.md", (SHOP / "credits.py").read_text("utf-8")
    if os.environ.get("WSCTL_TEST_REWRITE"):
        page.write_text(page.read_text("utf-8").replace(manual.blocks(page, "python")[0], handler), "utf-8")
    assert manual.blocks(page, "python") == [handler]
