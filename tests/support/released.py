"""Earlier releases, taken from the repository's history, so that tests upgrade what they really wrote."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.support import ROOT, in_process, wire
from tests.support.cli import Wsctl

COMMITS = {"0.1.0": "0b6a90f", "0.2.0": "df5fa33"}
KEY = "11" * 32
PASSPHRASE = {"WSCTL_EXPORT_PASSPHRASE": "correct horse battery staple"}


@contextmanager
def running(release, folder):
    """Yields a process that runs the release's commands, and its environment, which has no developer's settings."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    archive = subprocess.run(["git", "archive", COMMITS[release], "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout does not have commit {COMMITS[release]}, which is release {release}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")
    env = {"PYTHONPATH": str(folder / "src"), "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"}
    env |= {
        "WSCTL_KEY": KEY,
        **PASSPHRASE,
        **{name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ},
    }
    command = [sys.executable, "-P", in_process.__file__]
    with subprocess.Popen(command, env=env, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield SimpleNamespace(process=process, env=env)


class Released(Wsctl):
    """`Wsctl` for an earlier release. `release` comes from `running`."""

    def __init__(self, release, home):
        super().__init__(home)
        self._release = release

    def _run(self, words, stdin, env):
        command = [os.getcwd(), words, stdin, {"WSCTL_HOME": str(self.home), **(env or {})}]
        print(json.dumps(command), file=self._release.process.stdin, flush=True)
        return json.loads(self._release.process.stdout.readline())

    def start(self, line, *more, env=None, **settings):
        return super().start(line, *more, env=self._release.env | (env or {}), **settings)

    def push(self, provider, *events):
        """Each is an event, or a capture from `wire.sign`."""
        captures = (event if "headers" in event else wire.sign(provider, event) for event in events)
        self("events import -", stdin="".join(json.dumps(capture) + "\n" for capture in captures), status=None)


def forwards_as_released(wsctl, *options):
    """`forwards list`, without the fields that the released versions lack."""
    listed = wsctl.json("forwards list", *options)
    return [{name: value for name, value in row.items() if name not in ("delivered_at", "profile")} for row in listed]
