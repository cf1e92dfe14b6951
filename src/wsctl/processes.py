"""Running a command of the user's, and stopping whatever it leaves behind."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

_STOPPING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def run_command(words: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its exit status, as a shell would give it. Signals to stop are passed on.

    A command that reads from a terminal must stay in that terminal's session, where Ctrl-C reaches it by itself. Any
    other gets its own session, so that the jobs which it starts in the background end with it.
    """
    is_apart = not os.isatty(0)
    command: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _: object = None) -> None:
        if command is None:
            early.append(number)
        elif is_apart:
            kill_group(command.pid, number)
        elif number != signal.SIGINT:
            command.send_signal(number)

    earlier = {number: signal.signal(number, pass_on) for number in _STOPPING}
    try:
        command = subprocess.Popen(words, env=environment, start_new_session=is_apart)
        for number in early:
            pass_on(number)
        status = command.wait()
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        if command and is_apart:
            kill_group(command.pid)
    return status if status >= 0 else 128 - status


def kill_group(leader: int, number: int | None = None) -> None:
    """`leader` was started in a session of its own. Windows has no such groups, so there only it is stopped."""
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, number or signal.SIGKILL)
