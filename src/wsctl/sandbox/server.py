"""Running the sandbox: in the caller's event loop, or in a thread of its own."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from wsctl.receiver.server import run, serving
from wsctl.sandbox.app import App
from wsctl.sandbox.settings import SandboxOptions


@asynccontextmanager
async def running(settings: SandboxOptions, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator[str]:
    """Yields the sandbox's URL."""
    app = App(settings)
    async with serving(app.handle, host, port) as url:
        tasks = [asyncio.create_task(stand_in.run()) for stand_in in app.stand_ins.values()]
        try:
            # A wildcard is an address to bind, not one to call.
            yield url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
        finally:
            for stand_in in app.stand_ins.values():
                stand_in.faults.clear()  # or a hanging request would hold up the exit
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


@contextmanager
def background(**settings: Any) -> Iterator[str]:
    """Yields the URL of a sandbox on a free loopback port. The keywords are the fields of `SandboxOptions`."""
    chosen = SandboxOptions(**settings)
    started: Future[str] = Future()
    finished: Future[None] = Future()

    async def main() -> None:
        try:
            async with running(chosen) as url:
                started.set_result(url)
                await asyncio.wrap_future(finished)
        except Exception as failure:
            if started.done():
                raise
            started.set_exception(failure)

    thread = threading.Thread(target=lambda: run(main()), name="sandbox", daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        finished.set_result(None)
        thread.join()
