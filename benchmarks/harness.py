"""Running commands as whole processes, and printing each result beside its peer's."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from tests.support import eventually
from tests.support.inbox import TRUSTED
from wsctl.providers import PROVIDERS
from wsctl.providers.fixtures import EXAMPLE_TENANT

WSCTL = shutil.which("wsctl", path=Path(sys.executable).parent)

# A child inherits its parent's peak memory, so a small process stands between them.
_MEASURE = """
import os, sys, time
started = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
seconds, busy = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
print(seconds, usage.ru_maxrss / 1024, busy, os.waitstatus_to_exitcode(status))
"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float

    def __str__(self):
        return f"{self.seconds * 1000:.0f} ms" if self.seconds < 1 else f"{self.seconds:.2f} s"


def peer(name, *arguments):
    return [sys.executable, str(Path(__file__).with_name("peers") / f"{name}.py"), *map(str, arguments)]


def row(case, ours, megabytes, peer_name="", theirs="", ratio=""):
    memory = "" if megabytes is None else f"{megabytes:.0f}"
    print(f"| {case} | {ours} | {memory} | {peer_name} | {theirs} | {ratio} |", flush=True)


def compare(case, ours, peer_name, theirs):
    faster = theirs.seconds / ours.seconds
    ratio = f"{faster:.2f}× as fast" if faster >= 1 else f"{1 / faster:.2f}× as long"
    row(case, ours, ours.megabytes, peer_name, theirs, ratio)


class Bench:
    def __init__(self, folder, scales):
        self.folder, self._scales, self._names = folder, scales, count()
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("WSCTL_", "PYTHONDONT"))}
        self.env = kept | {"WSCTL_HOME": str(folder / "home"), "WSCTL_KEY": os.urandom(32).hex()}

    def sizes(self, usual):
        return [int(usual * scale) for scale in self._scales]

    def wsctl(self, line, stdin=""):
        done = subprocess.run(self._command(line), input=stdin, **self._where(), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def time(self, command, runs=1, env=None, status=0):
        """The best of several runs. A string is a wsctl command. `status=None` also allows a failed check."""
        timings = []
        for _ in range(runs):
            measure = [sys.executable, "-S", "-c", _MEASURE, *self._command(command)]
            done = subprocess.run(measure, **self._where(env), capture_output=True, text=True)
            *measured, code = map(float, done.stdout.split())
            assert code in ((0, 1) if status is None else (status,)), f"{command} exited with {code}: {done.stderr}"
            timings.append(Timing(*measured))
        return min(timings)

    def profile(self, provider, options=""):
        """A new, active profile that has the provider's example key, and credits on the provider's word."""
        name, scheme = f"{provider}{next(self._names)}{os.getpid()}", PROVIDERS[provider].scheme
        tenant = f"--tenant-id {EXAMPLE_TENANT}" if scheme.shared_between_tenants else ""
        self.wsctl(f"profile add {name} --provider {provider} --base-url http://127.0.0.1:9 {tenant} {options}")
        self.wsctl(f"profile use {name}")
        slot = "api-secret" if scheme.signs_path else f"webhook-key --key-id {scheme.example_key.id}"
        self.wsctl(f"keys set {slot}", scheme.example_key.secret)
        for asset in TRUSTED[provider]:
            self.wsctl(f"assets set --trust-provider {shlex.join(map(str, asset))}")
        return name

    @contextmanager
    def server(self, command):
        """Yields the process, with the `url` from its first line. Its log goes to a file, as in production."""
        log = self.folder / f"server{next(self._names)}.log"
        with log.open("w") as out, subprocess.Popen(self._command(command), **self._where(), stdout=out) as process:
            try:
                process.url = json.loads(eventually(lambda: log.read_text().partition("\n")[0]))["url"]
                process.log = log
                yield process
            finally:
                process.terminate()

    @contextmanager
    def sandbox(self, options=""):
        """Yields it with an active WalletShield profile, and the id of a subscribed endpoint that is down."""
        with self.server(f"sandbox serve --port 0 --rate-limit 0 -o jsonl {options}") as process:
            self.env["WSCTL_SANDBOX_URL"] = process.url
            process.base_url = f"{process.url}/walletshield"
            self.connect(process)
            process.endpoint = json.loads(self.wsctl("webhooks register --url http://127.0.0.1:9/ -o json"))["id"]
            watch = f"--endpoint {process.endpoint} --network bsc-mainnet --address 0x{'22' * 20} --wait"
            self.wsctl(f"walletshield subscriptions create {watch}")
            yield process

    def connect(self, sandbox, base_url=None, options=""):
        from tests.support.accounts import API_KEYS

        name = self.profile("walletshield", f"--base-url {base_url or sandbox.base_url} {options}")
        self.wsctl("keys set api-key", API_KEYS["walletshield"])
        self.env["PEER_API_KEY"] = API_KEYS["walletshield"]
        return name

    def _command(self, command):
        return [WSCTL, *shlex.split(command)] if isinstance(command, str) else command

    def _where(self, env=None):
        return {"env": self.env | (env or {}), "cwd": self.folder}


def peak_megabytes(process):
    """Of the process and its children together."""
    children = [
        pid for file in Path(f"/proc/{process.pid}/task").glob("*/children") for pid in file.read_text().split()
    ]
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in (process.pid, *children)]
    return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1024


def alone(bench, case, command, **settings):
    """For what has no peer."""
    timing = bench.time(command, **settings)
    row(case, timing, timing.megabytes)
