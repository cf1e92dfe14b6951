"""The manual's own code, so that tests run what readers copy."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support import ROOT


def blocks(page, language, heading=None):
    text = (ROOT / page).read_text("utf-8")
    if heading:
        text = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)
    assert found, f"{page} has no {language} under {heading}"
    return found


def bash(script, **variables):
    env = os.environ | variables | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with open("bash.log", "w") as log:
        shell = subprocess.Popen(["bash", "-ec", script], env=env, stdout=log, stderr=log, start_new_session=True)
    try:
        status = shell.wait(90)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert status == 0, Path("bash.log").read_text()
    return Path("bash.log").read_text()
