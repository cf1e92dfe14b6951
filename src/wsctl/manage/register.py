"""Registering an endpoint exactly once, and storing its verification key before anything is printed."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from wsctl.errors import Error, OutcomeUnknown
from wsctl.manage.writes import journalled, within_idempotency_window
from wsctl.profile.profile import Profile
from wsctl.providers.capabilities import EndpointsApi
from wsctl.providers.records import Endpoint
from wsctl.urls import canonical, check_url


class Registered(NamedTuple):
    endpoint: Endpoint
    created: bool


def register(
    profile: Profile,
    api: EndpointsApi,
    url: str,
    description: str | None,
    events: Sequence[str] | None,
    send_again: bool,
) -> Registered:
    url = check_url(url, "--url")
    if api.issues_secrets:
        profile.require_storage("the signing secret, which is shown only once,")
    profile.require(profile.provider.needs_to_manage)
    profile.keys.add(*api.platform_keys())
    name, command = f"register/{url}", profile.command(f"webhooks register --url {shlex.quote(url)}")

    earlier = profile.journal.get(name)
    if not (earlier and within_idempotency_window(earlier, api)):
        if existing := active_endpoint(api, url):
            profile.journal.end(name)
            return Registered(existing, created=False)
        if earlier and (send_again or api.idempotency_window):
            profile.journal.end(name)

    entry, resumed = profile.journal.begin(name, command, {"description": description, "events": events})
    if resumed and not api.idempotency_window:
        raise _unknown(command)
    with journalled(profile, name, resumed):
        try:
            endpoint, key = api.register(url, entry.state["description"], entry.state["events"], entry.key)
        except OutcomeUnknown:
            if api.idempotency_window:
                raise
            endpoint, key = _find_after_lost_answer(api, url, command), None
        if key:
            profile.keys.add(key, replace=True)
    return Registered(endpoint, created=True)


def active_endpoint(api: EndpointsApi, url: str) -> Endpoint | None:
    return next((e for e in api.endpoints() if canonical(e.url) == url and e.status == "active"), None)


def _find_after_lost_answer(api: EndpointsApi, url: str, command: str) -> Endpoint:
    """Without idempotency keys, a second request would make a second endpoint."""
    with suppress(Error):
        if endpoint := active_endpoint(api, url):
            return endpoint
    raise _unknown(command)


def _unknown(command: str) -> OutcomeUnknown:
    problem = "A request to register this URL got no answer, and the endpoint is not listed. It may yet appear."
    hint = f"Run `{command}` to look again. Once you are sure that it failed, add --send-again."
    return OutcomeUnknown(problem, hint)
