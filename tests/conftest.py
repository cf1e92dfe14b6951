import os
import tempfile
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, settings

from tests.support.cli import Wsctl
from tests.support.postgres import postgres_running
from tests.support.sandbox import receiver_running, sandbox_running

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

OUTSIDE = ("WSCTL_", "WS_WEBHOOK_", "WAAS_", "PQPA_", "PG", "NO_COLOR", "COLUMNS")


def pytest_configure():
    """Syncs to a disk, and compiling wsctl again for each process, would only slow the suite."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with suppress(OSError):
        memory = os.statvfs("/dev/shm")
        if memory.f_bavail * memory.f_frsize > 4 << 30 and not memory.f_flag & os.ST_NOEXEC:
            tempfile.tempdir = os.environ["TMPDIR"] = "/dev/shm"


@pytest.fixture
def wsctl(tmp_path, monkeypatch):
    """The command line, in a home and a working folder of its own, away from the real keychain."""
    for name in list(os.environ):
        if name.startswith(OUTSIDE) and not name.startswith("WSCTL_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("WSCTL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("WSCTL_KEY", "11" * 32)
    monkeypatch.setenv("WSCTL_TRACEBACK", "1")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.chdir(tmp_path)
    cli = Wsctl(tmp_path / "home")
    yield cli
    cli.kill_all()


@pytest.fixture
def sandbox():
    with sandbox_running(seed=1) as running:
        yield running


@pytest.fixture
def app():
    """A receiver of the operator's own, which records requests and acknowledges for every provider."""
    with receiver_running(lambda request: (200, '{"code":0}')) as running:
        yield running


@pytest.fixture(scope="session")
def cluster():
    with postgres_running() as running:
        yield running


@pytest.fixture
def postgres(cluster):
    """The address of an empty database."""
    return cluster.new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request):
    """Options for `profile add`, once for each engine."""
    return ["--store", request.getfixturevalue("postgres")] if request.param == "postgresql" else []
