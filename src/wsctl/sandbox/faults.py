"""What goes wrong with management requests: faults on demand, and the rate limit."""

import asyncio
import math
import os
from collections import deque
from contextlib import suppress

from wsctl.receiver.connection import Response
from wsctl.sandbox.clock import Clock
from wsctl.sandbox.commands import Fault
from wsctl.sandbox.web import ApiError, ApiRequest

REFUSALS = {
    "429": (429, "rate_limited"),
    "500": (500, "internal_error"),
    "503": (503, "service_unavailable"),
}
UNANSWERED = ("lost-answer", "hang")
KINDS = (*REFUSALS, *UNANSWERED, "cdn-403")
HANG_SECONDS = 60


class Faults:
    def __init__(self) -> None:
        self._armed: list[Fault] = []
        self._cleared = asyncio.Event()

    def arm(self, fault: Fault) -> None:
        self._armed.append(fault)

    def clear(self) -> None:
        self._armed.clear()
        self._cleared.set()
        self._cleared = asyncio.Event()

    def next_for(self, call: ApiRequest) -> str | None:
        """The kind of fault that this request meets. The oldest one that is ready goes first."""
        for fault in self._armed:
            if not f"{call.method} {call.path}".startswith(fault.match):
                continue
            if fault.skip:
                fault.skip -= 1
                continue
            fault.count -= 1
            if not fault.count:
                self._armed.remove(fault)
            return fault.kind
        return None

    async def hang(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(HANG_SECONDS):
                await self._cleared.wait()


def refusal(kind: str) -> ApiError:
    wait = 1 if kind == "429" else None
    return ApiError(*REFUSALS[kind], f"The sandbox was told to answer {kind}.", retry_after=wait)


def cdn_block() -> Response:
    """The edge answers before the application sees the request, so there is no request id."""
    headers = [("content-type", "text/plain"), ("cf-ray", f"{os.urandom(8).hex()}-SBX")]
    return Response(403, b"error code: 1010", headers)


class RateLimit:
    """A sliding window of one sandbox minute. A refused request does not count."""

    def __init__(self, limit: int, clock: Clock) -> None:
        self._limit, self._clock = limit, clock
        self._admitted: deque[float] = deque()

    def admit(self) -> None:
        if not self._limit:
            return
        now = self._clock.now()
        while self._admitted and self._admitted[0] <= now - 60:
            self._admitted.popleft()
        if len(self._admitted) >= self._limit:
            wait = max(1, math.ceil(self._clock.until(self._admitted[0] + 60)))
            raise ApiError(429, "rate_limited", f"Over {self._limit} requests a minute.", retry_after=wait)
        self._admitted.append(now)
