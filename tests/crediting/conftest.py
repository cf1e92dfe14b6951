import pytest

from tests.crediting.node import Node
from tests.crediting.shop import Shop
from tests.support.sandbox import receiver_running


@pytest.fixture
def node():
    with receiver_running(Node()) as server:
        server.handler.url = server.url
        yield server.handler


@pytest.fixture
def handler():
    """A test may parametrize this with other keys of `HANDLERS`."""
    return "today"


@pytest.fixture
def shop(wsctl, node, handler):
    return Shop(wsctl, node, handler)
