"""Retiring the webhook keys that the provider no longer signs with. A backup may hold one that has since leaked."""

from msgspec.structs import replace

from wsctl import clock
from wsctl.errors import Error
from wsctl.inbox import rulings
from wsctl.inbox.intake import WEBHOOK
from wsctl.inbox.repository import events, policy
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.capabilities import EndpointsApi
from wsctl.providers.signing import Key, Refusal

_HOLD_REASON = "Its webhook came after a restore, signed with a key that is no longer in use."


def retire_stale_keys(profile: Profile, api: Api) -> list[str]:
    """Returns the ids of the keys that it retired.

    After a restore, every key that the provider does not name is stale. Otherwise a key is stale only if its endpoint
    now signs with another, so that a key which the operator added for tests stays.
    """
    state, now = policy.load(profile.db), clock.now()
    restored_at = state.restored_at if state.awaits_sync else None
    # Read the keys before asking the provider, so that a key from a concurrent rotation is not retired.
    keys = {} if profile.keys.signs_with_api_secret else profile.keys.webhook_keys()
    live = [key for key in keys.values() if not key.expired(now)]
    stale = []
    try:
        if isinstance(api, EndpointsApi):
            stale = _replaced(api, keys, live) if restored_at is None else _unnamed(api, live)
    except Error as error:
        if not error.final:  # A refusal is fine: the credentials may be allowed to read only events.
            raise
    if stale:
        profile.keys.retire([key.id for key in stale], now)
    if restored_at is not None:
        _hold_unverifiable(profile, restored_at)
    return [key.id for key in stale]


def _replaced(api: EndpointsApi, keys: dict[str, Key], live: list[Key]) -> list[Key]:
    lasting = [key for key in live if key.endpoint_id and key.expires_at is None]
    signing = {endpoint.id: api.signing_key_id(endpoint) for endpoint in api.endpoints()} if lasting else {}
    # If the provider names a key that is already expiring, its answer is older than what the profile knows.
    outdated = {None, *(key.id for key in keys.values() if key.expires_at is not None)}
    return [key for key in lasting if signing.get(key.endpoint_id or "") not in {key.id, *outdated}]


def _unnamed(api: EndpointsApi, live: list[Key]) -> list[Key]:
    if not live:
        return []
    named: list[str | None] = [key.id for key in api.platform_keys()]
    named = named or [*map(api.signing_key_id, api.endpoints())]
    return [key for key in live if key.id not in named] if named and None not in named else []


def _hold_unverifiable(profile: Profile, since: float) -> None:
    """Hold deposits that `listen` accepted under a key from the backup that is now stale, since they may be forged."""
    scheme, trust, now = profile.provider.scheme, profile.trust(), clock.now()
    doubtful = set[str]()
    for event in events.find(profile.db, source=WEBHOOK, since=since):
        request = event.request()
        paths = (*scheme.signed_paths(request, trust), *profile.callback_paths)
        try:
            is_trusted = not scheme.verify(request, replace(trust, paths=paths), None).expired(now)
        except Refusal:
            is_trusted = False
        if event.transfer_id and not is_trusted:
            doubtful.add(event.transfer_id)
    rulings.hold_once(profile, doubtful, _HOLD_REASON)
