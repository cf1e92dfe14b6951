"""Changing an endpoint, and rotating its secret. Each can be killed at any point and run again."""

import shlex
import subprocess
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from wsctl.errors import CheckFailed, Error, UsageError
from wsctl.manage.writes import abandon, took_no_effect, within_idempotency_window, write
from wsctl.profile.journal import JournalEntry
from wsctl.profile.keys import format_keyring
from wsctl.profile.profile import Profile
from wsctl.providers.capabilities import EndpointsApi, RotationApi
from wsctl.providers.records import Endpoint, Rotation
from wsctl.times import rfc3339


class Rotated(Struct):
    endpoint_id: str
    key_id: str
    previous_key_id: str | None
    previous_key_expires_at: str | None


def set_status(profile: Profile, api: EndpointsApi, endpoint_id: str, status: str) -> Endpoint:
    """Pause or resume an endpoint.

    A change of URL or a rotation may pause the endpoint, and put back its earlier status when it finishes. If one was
    interrupted, its journal entry is changed or dropped, so that a rerun does not undo this choice.
    """
    command = f"webhooks {'resume' if status == 'active' else 'pause'} {endpoint_id}"
    endpoint = _change(profile, api, endpoint_id, {"status": status}, command)
    profile.journal.end(f"url/{endpoint_id}")
    name = f"rotate/{endpoint_id}"
    if (rotation := profile.journal.get(name)) and "result" not in rotation.state:
        profile.journal.save(name, replace(rotation, state=rotation.state | {"status": status}))
    else:
        profile.journal.end(name)
    return endpoint


def update(profile: Profile, api: EndpointsApi, endpoint_id: str, changes: Mapping[str, Any]) -> Endpoint:
    options = " ".join(f"--{name} {shlex.quote(str(value))}" for name, value in changes.items())
    command = f"webhooks update {endpoint_id} {options}"
    if "url" not in changes or not api.pauses_to_change_url:
        return _change(profile, api, endpoint_id, changes, command)

    name = f"url/{endpoint_id}"
    entry, _ = profile.journal.begin(name, profile.command(command), {"status": api.endpoint(endpoint_id).status})
    entry.command = profile.command(command)  # A rerun may name another URL.
    profile.journal.save(name, entry)

    def restore() -> Endpoint:
        endpoint = _change(profile, api, endpoint_id, {"status": entry.state["status"]}, command)
        profile.journal.end(name)
        return endpoint

    try:
        _change(profile, api, endpoint_id, {"status": "paused"}, command)
        _change(profile, api, endpoint_id, changes, command)
    except Error as error:
        if error.final:
            restore()
        else:
            error.hint = f"The endpoint may be paused. Finish with `{entry.command}`."
        raise
    return restore()


def rotate(
    profile: Profile,
    api: RotationApi,
    endpoint_id: str,
    overlap: int,
    deploy: str | None,
    report: Callable[[str], None],
) -> Rotated:
    """With `deploy`, the endpoint is paused until that shell command has taken the new keyring."""
    name = f"rotate/{endpoint_id}"
    command = f"webhooks rotate-secret {endpoint_id}" + (" --exec CMD" if deploy else "")
    state = {"status": api.endpoint(endpoint_id).status, "overlap": overlap, "deploy": bool(deploy)}
    entry, resumed = profile.journal.begin(name, profile.command(command), state)
    if entry.state["deploy"] and not deploy:
        raise UsageError("An unfinished rotation of this endpoint used --exec.", f"Finish it: `{entry.command}`.")
    if "result" not in entry.state and not within_idempotency_window(entry, api):
        # If the first request worked, its secret can no longer be fetched. Rotating again is right either way.
        entry, resumed = JournalEntry(profile.command(command), entry.state), False
    entry.state["deploy"] = bool(deploy)
    profile.journal.save(name, entry)

    def finish() -> None:
        if deploy:
            _change(profile, api, endpoint_id, {"status": entry.state["status"]}, command)
        profile.journal.end(name)

    if deploy:
        _change(profile, api, endpoint_id, {"status": "paused"}, command)
    if "result" not in entry.state:
        try:
            rotation = api.rotate(endpoint_id, entry.state["overlap"], entry.key)
        except Error as error:
            if took_no_effect(error, resumed):
                finish()
            raise
        with profile.db.transaction():
            _store(profile, rotation)
            expiry = rfc3339(rotation.previous_expires_at)
            entry.state["result"] = [endpoint_id, rotation.key.id, rotation.previous_key_id, expiry]
            profile.journal.save(name, entry)
    if deploy:
        _deploy(profile, deploy, entry.command, report)
    finish()
    return Rotated(*entry.state["result"])


def _store(profile: Profile, rotation: Rotation) -> None:
    new, expiry = rotation.key, rotation.previous_expires_at
    retired = [
        replace(key, expires_at=int(expiry))
        for key in profile.keys.webhook_keys().values()
        if expiry is not None
        and (key.id == rotation.previous_key_id or (key.endpoint_id == new.endpoint_id and key.expires_at is None))
    ]
    profile.keys.add(*retired, new, replace=True)


def _deploy(profile: Profile, shell_command: str, again: str, report: Callable[[str], None]) -> None:
    keyring = format_keyring(profile.keys.webhook_keys().values()).encode()
    done = subprocess.run(shell_command, shell=True, input=keyring, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    for line in done.stdout.decode(errors="replace").splitlines():
        report(line)
    if done.returncode:
        raise CheckFailed(
            f"The --exec command exited with {done.returncode}. The new key is stored, and the endpoint stays paused.",
            f"Fix the command and run `{again}`: it will not rotate twice.",
            code="exec_failed",
        )


def _change(
    profile: Profile, api: EndpointsApi, endpoint_id: str, changes: Mapping[str, Any], command: str
) -> Endpoint:
    send = partial(api.change, endpoint_id, changes)
    endpoint = write(profile, api, command, [endpoint_id, changes], send, sets_state=True)
    if "status" in changes:  # This supersedes an interrupted change to the other status.
        abandon(profile, [endpoint_id, {"status": "paused" if changes["status"] == "active" else "active"}])
    return endpoint


def filter_warning(api: EndpointsApi, endpoint: Endpoint) -> str | None:
    """A warning, if the endpoint's filter leaves out events that move money."""
    if missed := [name for name in api.money_types if endpoint.events and name not in endpoint.events]:
        return f"{endpoint.id} is not sent {' or '.join(missed)}, and so misses money."
    return None
