"""Looks up the subscriptions that webhooks name and the profile does not know, so that their deposits need not wait
for the next sync."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from wsctl import clock
from wsctl.errors import Error
from wsctl.profile.profile import Profile
from wsctl.receiver.log import Log
from wsctl.receiver.service import ProfileService

if TYPE_CHECKING:
    from wsctl.providers.api import Api

_SHORTEST_PAUSE, _LONGEST_PAUSE = 2, 600


async def look_up_subscriptions(service: ProfileService, api_of: Callable[[Profile], "Api"], log: Log) -> None:
    """A forged webhook may name a subscription that does not exist, so the pause doubles while an id stays unknown. A
    new id shortens the pause to at most 15 s, which still keeps within the API's quota."""
    asked, asked_at, pause = set[str](), 0.0, 0.0
    while True:
        await asyncio.sleep(0.25)
        unknown = service.config.unknown_subscriptions
        is_new = not unknown <= asked
        if unknown and clock.monotonic() - asked_at >= (min(pause, 15) if is_new else pause):
            try:
                await asyncio.to_thread(_look_up, service.profile, api_of)
                log.condition(service.name, "Looking up subscriptions", None)
            except Error as error:
                log.condition(service.name, "Looking up subscriptions", error.with_hint)
            await service.config.reload()
            asked, asked_at = unknown, clock.monotonic()
            is_settled = not asked & service.config.unknown_subscriptions
            pause = _SHORTEST_PAUSE if is_settled else min(2 * pause + _SHORTEST_PAUSE, _LONGEST_PAUSE)


def _look_up(profile: Profile, api_of: Callable[[Profile], "Api"]) -> None:
    from wsctl.ingest.sync import look_up_subscriptions

    profile = profile.reopen()
    with closing(profile.db):
        if not profile.missing(profile.provider.needs_to_manage):
            api = api_of(profile)
            with closing(api.http):
                look_up_subscriptions(profile, api)
