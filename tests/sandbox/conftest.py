import pytest

from tests.sandbox import clients
from tests.support.sandbox import receiver_running, sandbox_running


@pytest.fixture
def box():
    with sandbox_running(seed=1) as running:
        yield running


@pytest.fixture
def hook():
    with receiver_running() as running:
        yield running


@pytest.fixture
def waas(box):
    with clients.Waas(box) as client:
        yield client


@pytest.fixture
def pqpa(box):
    with clients.Pqpa(box) as client:
        yield client


@pytest.fixture
def shield(box):
    with clients.WalletShield(box) as client:
        yield client
