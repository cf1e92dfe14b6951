"""Running wsctl on a pseudo-terminal."""

import os
import pty
import select
import termios
from contextlib import suppress


def on_terminal(wsctl, line, *, answers=(), columns=80, env=None):
    """Types each answer once its prompt has appeared. Returns the exit status and the screen's text."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, columns))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    child = wsctl.start(line, env={"TERM": "xterm"} | (env or {}), start_new_session=True, **streams)
    os.close(theirs)
    screen, waiting = b"", list(answers)
    with suppress(OSError):  # the end of the output, on Linux
        while select.select([ours], [], [], 30)[0] and (data := os.read(ours, 65536)):
            screen += data
            if waiting and waiting[0][0].encode() in screen:
                answer = waiting.pop(0)[1]
                os.write(ours, (answer() if callable(answer) else answer).encode() + b"\n")
    os.close(ours)
    return child.wait(10), screen.decode().replace("\r\n", "\n")
