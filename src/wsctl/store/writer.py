"""A second process for database work, so that it does not compete with the server for Python's GIL."""

import asyncio
import pickle
import sys
from asyncio.subprocess import PIPE
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, TypeVar

from wsctl.errors import StoreUnavailable
from wsctl.store.database import Database
from wsctl.store.writer_process import HEADER

P = ParamSpec("P")
T = TypeVar("T")


class Writer:
    """Runs functions on a connection of its own, in order. The process starts when it is needed, and ends
    with its pipe, so it cannot outlive a parent that is killed."""

    def __init__(self, db: Database) -> None:
        self._connect = db.opener()
        self._process: asyncio.subprocess.Process | None = None
        self._waiting: deque[asyncio.Future[Any]] = deque()
        self._starting = asyncio.Lock()

    async def call(self, function: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await (await self.start(function, *args, **kwargs))

    async def start(
        self, function: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """Returns once the work is handed over, with the future of its result."""
        message = pickle.dumps((function, args, kwargs))  # before queueing, so a failure leaves no caller behind
        requests = (self._process or await self._spawn()).stdin
        assert requests
        self._waiting.append(result := asyncio.get_running_loop().create_future())
        with suppress(OSError, RuntimeError):  # `_collect` reports a process that has died
            requests.write(message)
            await requests.drain()
        return result

    async def close(self) -> None:
        """What was handed over has 5 seconds to finish. After that it fails, and is rolled back."""
        async with self._starting:
            if (process := self._process) and process.stdin:
                process.stdin.close()
                await asyncio.wait([self._collecting], timeout=5)
                _stop(process)
                await self._collecting

    async def _spawn(self) -> asyncio.subprocess.Process:
        async with self._starting:
            if self._process is None:
                command = (sys.executable, "-P", "-m", "wsctl.store.writer_process")
                try:
                    self._process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
                except OSError as error:
                    raise StoreUnavailable(f"Cannot start the process that writes to the store: {error}.") from None
                assert self._process.stdin
                self._process.stdin.transport.set_write_buffer_limits(0)
                self._process.stdin.write(pickle.dumps(self._connect))
                self._collecting = asyncio.create_task(self._collect(self._process))
            return self._process

    async def _collect(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout
        with suppress(Exception):  # whatever breaks the exchange, its callers must hear of it
            while True:
                size = int.from_bytes(await process.stdout.readexactly(HEADER))
                self._resolve_next(*pickle.loads(await process.stdout.readexactly(size)))
        self._process = None
        while self._waiting:
            self._resolve_next(None, StoreUnavailable("The process that writes to the store has ended."))
        _stop(process)
        await process.wait()

    def _resolve_next(self, result: object, error: Exception | None) -> None:
        future = self._waiting.popleft()
        if future.done():
            return
        if error:
            future.set_exception(error)
        else:
            future.set_result(result)


def _stop(process: asyncio.subprocess.Process) -> None:
    """Killing a process that is already exiting would reap it before asyncio does, which prints a warning."""
    if process.stdout and not process.stdout.at_eof():
        with suppress(ProcessLookupError):
            process.kill()
