"""The operator's command that prints what their test system has credited."""

import asyncio
import re
from asyncio.subprocess import DEVNULL, PIPE
from decimal import Decimal

from wsctl.errors import BalanceUnknown
from wsctl.processes import kill_group

_MAX_OUTPUT = 64 * 1024
_SHOWN = 500
# Quoted, since JSON carries decimals as strings. With an exponent, since some libraries print zero as 0E-18.
_NUMBER = re.compile(r'("?)([+-]?(?:[0-9]{1,80}(?:\.[0-9]{0,80})?|\.[0-9]{1,80})(?:[eE][+-]?[0-9]{1,2})?)\1')


class BalanceCommand:
    def __init__(self, command: str, timeout: float) -> None:
        self._command, self._timeout = command, timeout

    async def read(self) -> Decimal:
        """No message repeats the command, since it may hold a password."""
        stdout, stderr = bytearray(), bytearray()
        status = await self._run(stdout, stderr)
        number = _NUMBER.fullmatch(stdout.decode("utf-8-sig", "replace").strip())
        if status == 0 and number:
            return Decimal(number[2])
        if max(len(stdout), len(stderr)) > _MAX_OUTPUT or status == 0:
            problem = "printed no single number"
            hint = "It must print one decimal and nothing else, and 0 before any deposit: `psql -At`, with coalesce."
        elif status is None:
            problem, hint = f"did not end within {self._timeout:g} s", "It gets no input. --timeout allows it longer."
        else:
            problem, hint = f"exited with {status}", "Run it by hand, with the test system started."
        output = " ".join((stdout[:_SHOWN] + b" " + stderr[:_SHOWN]).decode(errors="replace").split())
        raise BalanceUnknown(f"The balance command {problem}. Its output was: {output or '(none)'}", hint)

    async def _run(self, stdout: bytearray, stderr: bytearray) -> int | None:
        """The exit status, or None if it was still running at the timeout."""
        shell = await asyncio.create_subprocess_shell(
            self._command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, start_new_session=True
        )

        async def collect(stream: asyncio.StreamReader | None, output: bytearray) -> None:
            while stream and (chunk := await stream.read(_MAX_OUTPUT)):
                if len(output) > _MAX_OUTPUT:
                    kill_group(shell.pid)
                else:
                    output += chunk

        ended = asyncio.gather(shell.wait(), collect(shell.stdout, stdout), collect(shell.stderr, stderr))
        try:
            done, _ = await asyncio.wait([ended], timeout=self._timeout)
        finally:
            kill_group(shell.pid)
        await asyncio.wait([ended], timeout=1)  # for its pipes to close
        return shell.returncode if done else None
