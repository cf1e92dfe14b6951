"""Draws docs/status.svg from real output: python -m tests.support.picture"""

import io
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.text import Text

from tests.support import ROOT, eventually, wire
from tests.support.cli import Wsctl
from tests.support.inbox import Listener
from tests.support.sandbox import sandbox_running
from tests.support.terminal import on_terminal

with TemporaryDirectory() as folder, sandbox_running(seed=3) as sandbox:
    os.chdir(folder)
    os.environ |= {"WSCTL_HOME": folder, "WSCTL_KEY": os.urandom(32).hex()}
    wsctl, console = Wsctl(Path(folder)), Console(record=True, width=84, file=io.StringIO())
    sandbox.add_profile(wsctl, "walletshield", "prod")
    endpoint = wsctl.json("webhooks register --url", Listener(wsctl).url)["id"]
    wsctl(
        f"walletshield subscriptions create --endpoint {endpoint} --network bsc-mainnet --address {wire.WALLET} --wait"
    )
    sandbox.emit("walletshield", "deposit", count=214)
    eventually(lambda: len(wsctl.json("transfers list")) == 214)
    wsctl("events sync")
    sandbox.emit("walletshield", "deposit", count=37, dead=True)
    console.print("[bold]$ wsctl status")
    console.print(Text.from_ansi(on_terminal(wsctl, "status")[1].rstrip()))
    picture = re.sub(r"\s*@font-face \{.*?\}", "", console.export_svg(title=""), flags=re.S)  # nothing to download
    (ROOT / "docs" / "status.svg").write_text(picture.replace("<svg ", '<svg xml:space="preserve" '), "utf-8")
    wsctl.kill_all()
