"""What the provider says about an account. `smoke` and `status` both ask it."""

import re
import shlex
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from wsctl.operations.deliveries import Filter, await_test, died_since, find, send_test
from wsctl.operations.endpoints import left_out
from wsctl.profile.journal import Entry
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.records import Check, Endpoint, Verdict
from wsctl.providers.signing import TOLERANCE, Trust
from wsctl.times import rfc3339

_is_unauthorized = re.compile(r"(?<!^)(?<!\d)401(?!\d)").search
_COUNTED = 1000
"""Deliveries are counted up to here, to stay within the provider's quota."""


def endpoints(profile: Profile, api: Api, found: list[Endpoint], unfinished: list[Entry]) -> Check:
    active = [endpoint.url for endpoint in found if endpoint.status == "active"]
    paused = [endpoint.id for endpoint in found if endpoint.status != "active"]
    for endpoint in found:
        if endpoint.status == "active" and (omission := left_out(api, endpoint)):
            return Check("endpoints", "warn", omission, profile.command(f"webhooks update {endpoint.id} --event all"))
    if active:
        return Check("endpoints", "pass", f"Active: {', '.join(active)}." + f" {len(paused)} paused." * bool(paused))
    fix = f"webhooks resume {paused[0]}" if paused else "webhooks register --url URL"
    # Resuming by hand would cut short a rotation whose key the receiver does not have yet.
    pausing = [entry.command for entry in unfinished if any(name in entry.command for name in paused)]
    detail = f"None is active. Paused: {', '.join(paused)}." if paused else "There is none."
    return Check("endpoints", "fail", detail, pausing[0] if pausing else profile.command(fix))


def webhook_key(profile: Profile, api: Api, trust: Trust, found: list[Endpoint]) -> Check:
    name = "webhook key"
    if profile.keys.signs_with_api_secret:
        return Check(name, "skip", "It is the API secret, which the credentials check covers.")
    if not trust.keys:
        return Check(
            name,
            "warn" if profile.name else "skip",
            "None is at hand to compare.",
            profile.command("keys list"),
        )
    matched, named = [], []
    for theirs in api.platform_keys():
        if (ours := trust.key(theirs.id)) is None or ours.secret != theirs.secret:
            detail = f"{profile.provider.title} signs with {theirs.id} = {theirs.secret}, which is not the stored key."
            return Check(name, "fail", detail, profile.command("keys list"))
        matched.append(theirs.id)
    for endpoint in found:
        if endpoint.status == "active" and (key_id := api.signing_key_id(endpoint)):
            if (ours := trust.keys.get(key_id)) is None or ours.expired(time.time()):
                detail = f"{endpoint.id} is signed with {key_id}, which is not stored or has expired."
                return Check(name, "fail", detail, profile.command(f"webhooks rotate-secret {endpoint.id}"))
            named.append(key_id)
    if named:
        detail = f"The provider names {', '.join(named)}, as stored. A wrong secret would show as HTTP 401."
        return Check(name, "pass", detail)
    if not matched:
        return Check(name, "skip", "The provider names no key to compare with.")
    return Check(name, "pass", f"The provider signs with {', '.join(matched)}, as stored.")


def with_refused_keys(profile: Profile, checks: list[Check]) -> list[Check]:
    """A key's id can be right and its secret wrong. Only refused deliveries show it, and a retry would die too."""
    by_name = {check.check: check for check in checks}
    rows = (by_name.get(f"{status} deliveries") for status in ("dead", "failing"))
    refused = [row for row in rows if row and any(_is_unauthorized(cause) for cause in row.items)]
    if refused and (key := by_name.get("webhook key")) and key.status != "fail":
        key.status, key.detail = "fail", "Deliveries were refused with HTTP 401, so the receiver's key may be wrong."
        key.fix = profile.command("smoke --send-test" if not profile.provider.lacking("webhooks") else "keys list")
        for row in refused:
            row.fix = "Mend the key first. Once a test event is taken, retry the dead ones."
    return checks


def clock(api: Api) -> Check:
    if (skew := api.http.clock_skew) is None:
        return Check("clock", "skip", "The provider's answers carry no Date.")
    status: Verdict = "pass" if abs(skew) < 30 else "warn" if abs(skew) < TOLERANCE else "fail"
    detail = f"{abs(skew):.0f} s {'ahead of' if skew >= 0 else 'behind'} the provider. Signatures allow {TOLERANCE} s."
    return Check("clock", status, detail, None if status == "pass" else "Synchronise this machine's clock.")


def deliveries(profile: Profile, api: Api, status: str, since: float | None) -> Iterator[Check]:
    """The dead or the failing ones, grouped by cause."""
    found = died_since(api, since) if status == "dead" else find(api, Filter(status))
    causes = Counter(delivery.cause for delivery in islice(found, _COUNTED + 1))
    name, period = f"{status} deliveries", f" since {rfc3339(int(since))}" if since is not None else ""
    if not causes:
        yield Check(name, "pass", f"None{period}.")
        return
    total = f"Over {_COUNTED}" if causes.total() > _COUNTED else causes.total()
    grouped = [f"{count} {cause}" for cause, count in causes.most_common()]
    fix = "deliveries retry --status dead --wait" if status == "dead" else "deliveries list --status failing"
    detail = f"{total}{period}: {'; '.join(grouped[:4])}{'; …' * (len(grouped) > 4)}."
    yield Check(name, "fail" if status == "dead" else "warn", detail, profile.command(fix), grouped)


def test_events(profile: Profile, api: Api, found: list[Endpoint], timeout: float) -> Iterator[Check]:
    for endpoint in found:
        if endpoint.status == "active":
            name = f"test event to {endpoint.id}"
            delivery = await_test(api, endpoint.id, send_test(profile, api, endpoint.id, None, None), timeout)
            if delivery and delivery.status == "delivered":
                yield Check(name, "pass", f"{endpoint.url} acknowledged it.")
            else:
                outcome = f"is {delivery.status}: {delivery.cause}" if delivery else "was never listed"
                fix = profile.command(f"smoke --receiver {shlex.quote(endpoint.url)}")
                yield Check(name, "fail", f"The delivery to {endpoint.url} {outcome}.", fix)
