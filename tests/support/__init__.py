import os
import socket
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"


def provider_document(name):
    """One of the providers' own documents, whose sample code judges wsctl from outside."""
    folder = os.environ.get("WSCTL_TEST_PROVIDER_DOCS")
    if not folder:
        pytest.skip("WSCTL_TEST_PROVIDER_DOCS does not name the folder of the providers' documents")
    return (Path(folder) / name).read_text("utf-8")


def eventually(condition, seconds=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
