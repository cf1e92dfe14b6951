"""Draws docs/status.svg from real output: python -m tests.support.picture"""

import io
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.text import Text

from tests.support import ROOT, eventually
from tests.support.cli import Wsctl
from tests.support.inbox import Listener
from tests.support.sandbox import sandbox_running
from tests.support.terminal import on_terminal

with TemporaryDirectory() as folder, sandbox_running(seed=3) as sandbox:
    os.chdir(folder)
    os.environ |= {"WSCTL_HOME": folder, "WSCTL_KEY": os.urandom(32).hex()}
    wsctl, console = Wsctl(Path(folder)), Console(record=True, width=96, file=io.StringIO())
    sandbox.add_profile(wsctl, "walletshield", "prod")
    endpoint = wsctl.json("webhooks register --url", Listener(wsctl).url)["id"]
    wsctl("chain add bsc-mainnet", stdin=f"{sandbox.url}/nodes/bsc-mainnet")
    stories = {
        "alice": ("deposit", "250"),
        "bob": ("reorg", "80"),
        "carol": ("deposit", "19.99"),
        "dave": ("forged", "1000000"),
    }
    for number, (customer, (scenario, amount)) in enumerate(stories.items(), 1):
        wallet = f"--network bsc-mainnet --address 0x{str(number) * 40} --reference {customer}"
        wsctl(f"walletshield subscriptions create --endpoint {endpoint} {wallet} --wait")
        sandbox.emit("walletshield", scenario, amount=amount, reference=customer)
    eventually(lambda: wsctl.json("transfers list --held") and len(wsctl.json("transfers list --creditable")) == 2)
    wsctl("transfers reject --yes --reason forged", wsctl.json("transfers list --held")[0]["id"])
    wsctl("events sync")
    sandbox.emit("walletshield", "deposit", count=37, dead=True)
    for line in ("transfers list", "status"):
        console.print(f"[bold]$ wsctl {line}")
        console.print(Text.from_ansi(on_terminal(wsctl, line, columns=96)[1]), end="\n\n" * (line != "status"))
    picture = re.sub(r"\s*@font-face \{.*?\}", "", console.export_svg(title=""), flags=re.S)  # nothing to download
    (ROOT / "docs" / "status.svg").write_text(picture.replace("<svg ", '<svg xml:space="preserve" '), "utf-8")
    wsctl.kill_all()
