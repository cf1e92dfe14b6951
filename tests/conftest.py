import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.cli import Wsctl

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

OUTSIDE = ("WSCTL_", "WS_WEBHOOK_", "WAAS_", "PQPA_", "PG", "NO_COLOR", "COLUMNS")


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
