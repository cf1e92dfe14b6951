from contextlib import contextmanager

import pytest

from tests.chain.proxy import KEY, Proxy
from tests.support import wire
from tests.support.clock import Clock
from tests.support.evm import USDT, anvil_running
from tests.support.inbox import receiving
from tests.support.sandbox import receiver_running


@pytest.fixture
def node():
    with anvil_running() as running:
        yield running


@pytest.fixture
def clock(monkeypatch):
    """For the proxies, and for the code that talks to nodes in this process."""
    monkeypatch.setattr(Proxy, "clock", clock := Clock(monkeypatch))
    return clock


@contextmanager
def _proxy_running(node):
    with receiver_running(Proxy(node)) as server:
        server.handler.url = f"{server.url}/v2/{KEY}"
        yield server.handler


@pytest.fixture
def proxy(node):
    """Its `url` has an API key in it."""
    with _proxy_running(node) as running:
        yield running


@pytest.fixture
def second(node):
    """Another service for the same chain."""
    with _proxy_running(node) as running:
        yield running


@pytest.fixture
def checked(wsctl, proxy):
    """Makes an active profile that has the wallet in its book, and the node behind the proxy."""

    def make(provider="walletshield", *options):
        receiving(wsctl, provider, *options, trusting=False)
        if provider != "walletshield":
            asset = {"pqpa": "chain:11 token:50", "waas": "'*' USDT"}[provider]
            wsctl(f"assets set {asset} --chain bsc-mainnet --contract {USDT} --decimals 18")
        wsctl("addresses set --chain bsc-mainnet --reference ann", wire.WALLET)
        wsctl("chain add bsc-mainnet", stdin=proxy.url)
        proxy.calls.clear(), proxy.answered.clear(), proxy.log_filters.clear()

    return make
