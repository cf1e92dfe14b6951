"""A tour that runs the real commands against the sandbox, in a home that is thrown away."""

import json
import shlex
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wsctl.cli.context import Cli
from wsctl.cli.group import command
from wsctl.errors import CheckFailed

_WALLET = "--network bsc-mainnet --address 0x2222222222222222222222222222222222222222"


@command("wsctl demo")
def demo(cli: Cli) -> None:
    """Get three lost deposits back, stop a forged one, and find one that no webhook announced.

    It needs no account, talks only to this machine, and leaves nothing behind.
    """
    from wsctl.sandbox.server import background
    from wsctl.sandbox.walletshield.access import API_KEY

    with TemporaryDirectory(prefix="wsctl-demo-") as folder, background(speed=60) as sandbox:
        tour = _Tour(cli, Path(folder), sandbox)
        (tour.folder / "api-key.txt").write_text(API_KEY)
        tour.say(f"A stand-in for WalletShield runs at {sandbox}. Make a profile for it.")
        tour.run(f"profile add demo --provider walletshield --base-url {sandbox}/walletshield")
        tour.run("keys set api-key", stdin="api-key.txt")
        tour.say("Give it a node of the chain, so that no webhook is taken at its word.")
        (tour.folder / "node-url.txt").write_text(f"{sandbox}/nodes/bsc-mainnet")
        tour.run("chain add bsc-mainnet", stdin="node-url.txt")

        with _broken_receiver() as port:
            tour.say("Register a receiver, and watch a wallet. The signing secret goes into the profile.")
            endpoint = tour.run(f"webhooks register --url http://127.0.0.1:{port}/hook").split()[1]
            tour.run(f"walletshield subscriptions create --endpoint {endpoint} {_WALLET} --wait")
            tour.say("Three customers pay, but a bad deploy makes the receiver answer 404.")
            tour.run("sandbox emit deposit --provider walletshield --count 3")
            tour.wait_for(3, "deliveries list --status dead")
            tour.run("deliveries list --status DEAD")

        tour.say("Fix the receiver, and retry. One delivery is tried first, in case it is still broken.")
        with tour.listening(port):
            tour.run("deliveries retry --status DEAD --rate 600 --wait --yes")
            tour.say("Someone who has stolen the signing secret claims a million.")
            tour.run("sandbox emit forged --provider walletshield --amount 1000000")
            tour.wait_for(1, "transfers list --held")
        tour.say("A fourth customer pays, and the provider never notices. The chain has it.")
        tour.run("sandbox emit unannounced --provider walletshield --amount 250")
        tour.run("chain scan")
        tour.say("The three deposits are creditable, each once. The other two wait for a person.")
        tour.run("transfers list")
        held = {transfer["holds"][0]["code"]: transfer["id"] for transfer in tour.wait_for(2, "transfers list --held")}
        tour.run(f"transfers reject {held['chain_mismatch']} --reason forged --yes")
        tour.run(f"transfers release {held['unannounced']} --yes")
        tour.run(f"transfers hold {held['unannounced']} --reason 'Compliance review'")
        tour.say("The ledger has each credit, and the reversal that the hold made. No entry is ever changed.")
        tour.run("ledger list")
        tour.run(f"transfers release {held['unannounced']} --reference carol --yes")
        tour.run("transfers totals")

        tour.say("Signatures can be checked offline, and kept as vectors for your own tests.")
        tour.run("events export --out deposits.jsonl")
        tour.run("verify deposits.jsonl --save-vector vector.json")
        tour.run("verify --vector vector.json")
    tour.say("Nothing was kept. Start with `wsctl profile add --help`.")


class _Tour:
    def __init__(self, cli: Cli, folder: Path, sandbox: str) -> None:
        from wsctl.sandbox.workspace import empty_home

        self.folder, self._out = folder, cli.out
        self._environment = empty_home(folder, sandbox) | ({"COLUMNS": str(cli.out.width)} if cli.out.width else {})

    def say(self, text: str) -> None:
        self._out.write(f"\n{self._paint(f'# {text}', '36')}\n")

    def run(self, line: str, stdin: str | None = None) -> str:
        self._show(line + (f" < {stdin}" if stdin else ""))
        output = self._output(line, (self.folder / stdin).read_text() if stdin else "")
        self._out.write(output)
        return output

    def wait_for(self, count: int, listing: str) -> list[dict[str, Any]]:
        from wsctl.manage.pacing import polling

        for _ in polling(10):
            lines = self._output(f"{listing} -o jsonl", "").splitlines()  # with the notes from stderr
            if len(rows := [json.loads(line) for line in lines if line.startswith("{")]) == count:
                return rows
        raise CheckFailed(f"`wsctl {listing}` never listed {count} rows.", code="demo_failed")

    @contextmanager
    def listening(self, port: int) -> Iterator[None]:
        line = f"listen --port {port} --sync-every 0 --scan-every 0"
        self._show(f"{line} &")
        with self._start(f"{line} -o table") as server:
            assert server.stdout
            try:
                self._out.write(server.stdout.readline())
                yield
            finally:
                server.terminate()
            self.say("Meanwhile, `listen` printed:")
            self._out.write(server.stdout.read())

    def _output(self, line: str, stdin: str) -> str:
        with self._start(line) as process:
            output, _ = process.communicate(stdin)
        if process.returncode:
            raise CheckFailed(f"`wsctl {line}` exited with {process.returncode}: {output.strip()}", code="demo_failed")
        return output

    def _start(self, line: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [sys.executable, "-m", "wsctl", *shlex.split(line)],
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    def _show(self, line: str) -> None:
        self._out.write(self._paint(f"$ wsctl {line}", "1") + "\n")

    def _paint(self, text: str, code: str) -> str:
        from wsctl.cli.table import paint

        return paint(text, code) if self._out.colour else text


class _NotFound(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_error(404)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def _broken_receiver() -> Iterator[int]:
    with HTTPServer(("127.0.0.1", 0), _NotFound) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
