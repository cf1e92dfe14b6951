"""Deciding the acknowledged webhooks, in a second process, and logging what became of them."""

import asyncio
import os
from contextlib import suppress
from math import inf

from wsctl import clock
from wsctl.errors import Error
from wsctl.inbox.backlog import decode_outcomes
from wsctl.inbox.repository import listeners
from wsctl.profile.profile import Profile
from wsctl.receiver import store_calls
from wsctl.receiver.config import LiveConfig
from wsctl.receiver.log import Log
from wsctl.receiver.watchdog import PATIENCE, Watchdog
from wsctl.store import backlog
from wsctl.store.writer import Writer

_GATHER = 0.02
"""Seconds between steps. A commit costs as much as deciding ten webhooks, so it is worth sharing."""
_LONGEST_REST = 0.4
_WAIT_AT_THE_ENDS = 3
_FIRST_PATIENCE = 2 * PATIENCE
"""Seconds after which a step is given up, and its process replaced."""


class Decider:
    def __init__(self, profile: Profile, config: LiveConfig, watchdog: Watchdog, log: Log) -> None:
        self.writer = Writer(profile.db)
        self.has_work, self.may_have_messages = asyncio.Event(), asyncio.Event()
        self.backlog_size = 0
        self.is_failing = False
        self._provider, self._name = profile.provider.name, profile.name or ""
        self._config, self._watchdog, self._log = config, watchdog, log
        self._patience = _FIRST_PATIENCE
        self._beat_at = -inf
        self._under_way: asyncio.Task[bool] | None = None

    async def open(self) -> None:
        """A locked store must not keep `listen` from acknowledging, so this waits only a moment."""
        await asyncio.wait([self._step()], timeout=_WAIT_AT_THE_ENDS)

    async def decide_forever(self) -> None:
        while True:
            self.has_work.clear()
            began = clock.monotonic()
            if await asyncio.shield(self._step()):
                await self._give_way(clock.monotonic() - began)
                continue
            await asyncio.sleep(_GATHER)
            with suppress(TimeoutError):
                async with asyncio.timeout(1):  # another receiver may have died, or a command been cut short
                    await self.has_work.wait()

    async def _give_way(self, worked: float) -> None:
        """Pause between steps, so that other writers can take the store's lock. If webhooks keep coming and the backlog
        is under half full, pause longer, to leave the processor to acknowledging them."""
        self.has_work.clear()
        await asyncio.sleep(0.005)
        if self.has_work.is_set() and self.backlog_size < backlog.LIMIT / 2:
            await asyncio.sleep(min(worked, _LONGEST_REST))

    async def close(self) -> None:
        """What is still undecided after a moment stays in the backlog, for the next command."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_AT_THE_ENDS):
                await self._step()  # it may have begun before the last webhook came
                while await self._step():
                    pass
        await self.writer.close()

    def _step(self) -> asyncio.Task[bool]:
        """The step that is under way, or else a new one. It says whether there is more to do at once."""
        if not self._under_way or self._under_way.done():
            self._under_way = asyncio.create_task(self._take_step())
        return self._under_way

    async def _take_step(self) -> bool:
        if self._config.overwritten:
            return False
        problem, has_more = None, False
        try:
            with self._watchdog.watching("decide"):
                has_more = await asyncio.wait_for(self._decide(), self._patience)
            self._patience = _FIRST_PATIENCE
        except TimeoutError:
            problem = "The store is locked, or the process that writes to it has stalled."
            self._patience *= 2  # in case the step is only slow
        except Error as error:
            self._config.note(error)
            problem = error.with_hint
        except Exception as fault:
            problem = repr(fault)
        self.is_failing = problem is not None
        self._log.condition(self._name, "Deciding", problem)
        if problem:
            self._beat_at = -inf  # the next step then writes, and so shows whether it can
            await self.writer.close()  # the next call starts afresh
            await asyncio.sleep(1)
        return has_more

    async def _decide(self) -> bool:
        beats = self._config.is_readable and clock.monotonic() > self._beat_at + listeners.BEAT
        pid = os.getpid() if beats else None
        unlogged, has_more, newest_rows = await self.writer.call(store_calls.decide, self._provider, self._name, pid)
        self._config.guard.note(newest_rows)
        self._beat_at = clock.monotonic() if beats else self._beat_at
        for outcomes in map(decode_outcomes, unlogged):
            self._log.outcomes(self._name, 200, outcomes)
        if self._config.has_undecided and not has_more:
            has_more = await self.writer.call(store_calls.decide_marked, self._provider, self._name)
        if unlogged or has_more:
            self.may_have_messages.set()
        return has_more
