import pytest

from tests.sandbox import clients
from tests.support.sandbox import receiver_running


@pytest.fixture
def hook():
    with receiver_running() as running:
        yield running


@pytest.fixture
def waas(sandbox):
    with clients.Waas(sandbox) as client:
        yield client


@pytest.fixture
def pqpa(sandbox):
    with clients.Pqpa(sandbox) as client:
        yield client


@pytest.fixture
def shield(sandbox):
    with clients.WalletShield(sandbox) as client:
        yield client
