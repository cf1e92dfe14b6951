"""Earlier releases, taken from the repository's history, so that tests upgrade what they really wrote."""

import io
import json
import os
import shlex
import shutil
import subprocess
import tarfile

import pytest

from tests.support import ROOT, wire
from tests.support.cli import COMMAND, Wsctl

COMMITS = {"0.1.0": "0b6a90f", "0.2.0": "df5fa33"}
KEY = "11" * 32
PASSPHRASE = {"WSCTL_EXPORT_PASSPHRASE": "correct horse battery staple"}


def extract(release, folder):
    """Returns the folder to put on PYTHONPATH."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    archive = subprocess.run(["git", "archive", COMMITS[release], "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout does not have commit {COMMITS[release]}, which is release {release}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")
    return folder / "src"


class Released(Wsctl):
    """`Wsctl` for an earlier release. Every command is a process of its own."""

    def __init__(self, source, home):
        super().__init__(home)
        self._env = {"PYTHONPATH": str(source), "WSCTL_HOME": str(home), "WSCTL_KEY": KEY, **PASSPHRASE}
        self._env["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
        self._env |= {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}

    def __call__(self, line, *more, **settings):
        return self.process(line, *more, **settings)

    def start(self, line, *more, env=None, **settings):
        """It inherits none of the developer's own settings."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*COMMAND, *shlex.split(line), *map(str, more)]
        child = subprocess.Popen(command, env=self._env | (env or {}), text=True, **streams | settings)
        self._processes.append(child)
        return child

    def push(self, provider, *events):
        """Each is an event, or a capture from `wire.sign`."""
        captures = (event if "headers" in event else wire.sign(provider, event) for event in events)
        self("events import -", stdin="".join(json.dumps(capture) + "\n" for capture in captures), status=None)


def forwards_as_released(wsctl, *options):
    """`forwards list`, without the fields that the released versions lack."""
    listed = wsctl.json("forwards list", *options)
    return [{name: value for name, value in row.items() if name not in ("delivered_at", "profile")} for row in listed]
