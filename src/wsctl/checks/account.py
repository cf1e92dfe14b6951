"""Checks of an account at its provider, for `smoke` and `status`."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

from wsctl import clock
from wsctl.check_rows import Check, CheckStatus
from wsctl.checks.report import attempt
from wsctl.checks.undelivered import compared_with_inbox
from wsctl.inbox.repository import events, listeners
from wsctl.manage.deliveries import Filter, await_test, died_since, find, send_test
from wsctl.manage.endpoints import filter_warning
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.providers.capabilities import CoverageApi, DeliveriesApi, EndpointsApi
from wsctl.providers.records import Delivery, Endpoint
from wsctl.providers.signing import TOLERANCE, Trust
from wsctl.times import rfc3339

_MAX_COUNTED = 1000
"""Counting stops here, to stay within the provider's quota."""


class AccountChecks:
    """The checks run in threads, so none of them uses the profile's own database connection."""

    def __init__(self, profile: Profile, api: Api, trust: Trust, since: float) -> None:
        self._profile, self._api, self._trust, self._since = profile, api, trust, since
        self._unfinished = profile.journal.unfinished()
        self._is_the_receiver = bool(listeners.last_seen(profile.db) or events.last_webhook_at(profile.db))
        self._refused_with_401: list[Check] = []
        self._active: list[Endpoint] = []
        self.every_filter_misses_money = False

    def run(self) -> list[Check]:
        checks: dict[str, Callable[[], Iterable[Check]]] = {
            "endpoints": self._endpoints_and_key,
            "dead deliveries": lambda: self._deliveries("dead"),
            "failing deliveries": lambda: self._deliveries("failing"),
            "networks": self._api.health if isinstance(self._api, CoverageApi) else list,
        }
        with ThreadPoolExecutor(len(checks)) as pool:
            rows = [row for found in pool.map(attempt, checks, checks.values()) for row in found]
        # Only a 401 shows that a key has the right id and a wrong secret. Retrying deliveries would then fail too.
        for key in (row for row in rows if row.check == "webhook key" and row.status != "fail"):
            for refused in self._refused_with_401:
                key.status = "fail"
                key.detail = "Deliveries were refused with HTTP 401. The receiver's key may be wrong."
                key.fix = "wsctl smoke --send-test" if self._active else "wsctl keys list"
                refused.fix = "Fix the key first. Once a test event is accepted, retry the dead deliveries."
        return rows

    def clock(self) -> Check:
        if (skew := self._api.http.clock_skew) is None:
            return Check("clock", "skip", "The provider's answers have no Date header.")
        status: CheckStatus = "pass" if abs(skew) < 30 else "warn" if abs(skew) < TOLERANCE else "fail"
        side = "ahead of" if skew >= 0 else "behind"
        detail = f"This machine is {abs(skew):.0f} s {side} the provider. Signatures allow {TOLERANCE} s."
        return Check("clock", status, detail, None if status == "pass" else "Synchronise this machine's clock.")

    def test_events(self, timeout: float) -> Iterator[Check]:
        """Call `run` first."""
        for endpoint in self._active:
            name = f"test event to {endpoint.id}"
            queued = send_test(self._profile, self._api.require(EndpointsApi), endpoint.id, None, None)
            delivery = await_test(self._api.require(DeliveriesApi), endpoint.id, queued, timeout)
            if delivery and delivery.status == "delivered":
                yield Check(name, "pass", f"{endpoint.url} acknowledged it.")
            else:
                outcome = f"is {delivery.status}: {delivery.cause}" if delivery else "was never listed"
                fix = f"wsctl smoke --receiver {shlex.quote(endpoint.url)}"
                yield Check(name, "fail", f"The delivery to {endpoint.url} {outcome}.", fix)

    def _endpoints_and_key(self) -> Iterator[Check]:
        if isinstance(api := self._api, EndpointsApi):
            found = list(api.endpoints())
            self._active = [endpoint for endpoint in found if endpoint.status == "active"]
            yield self._endpoints(api, [endpoint.id for endpoint in found if endpoint.status != "active"])
            yield from attempt("webhook key", lambda: [self._webhook_key(api)])
        else:
            yield Check("endpoints", "skip", f"Not checked. {self._profile.provider.lacks['endpoints']}")
            yield Check("webhook key", "skip", "Not checked. The provider names no key to compare with.")

    def _endpoints(self, api: EndpointsApi, paused: list[str]) -> Check:
        for endpoint in self._active:
            if omission := filter_warning(api, endpoint):
                self.every_filter_misses_money = all(filter_warning(api, other) for other in self._active)
                return Check("endpoints", "warn", omission, f"wsctl webhooks update {endpoint.id} --event all")
        if urls := ", ".join(endpoint.url.partition("?")[0] for endpoint in self._active):  # a query may hold a token
            return Check("endpoints", "pass", f"Active: {urls}." + (f" {len(paused)} paused." if paused else ""))
        if not paused:
            return Check("endpoints", "fail", "No endpoint is registered.", "wsctl webhooks register --url URL")
        # Resuming by hand would cut short a rotation whose key the receiver does not have yet.
        pausing = (entry.command for entry in self._unfinished if any(name in entry.command for name in paused))
        fix = next(pausing, f"wsctl webhooks resume {paused[0]}")
        return Check("endpoints", "fail", f"Every endpoint is paused: {', '.join(paused)}.", fix)

    def _webhook_key(self, api: EndpointsApi) -> Check:
        name, trust = "webhook key", self._trust
        if not trust.keys:
            status: CheckStatus = "warn" if self._profile.name else "skip"
            return Check(name, status, "There is no stored key to compare with the provider's.", "wsctl keys list")
        matched, named = [], []
        for theirs in api.platform_keys():
            if (ours := trust.key(theirs.id)) is None or ours.secret != theirs.secret:
                detail = f"The provider signs with {theirs.id} = {theirs.secret}, which is not the stored key."
                return Check(name, "fail", detail, "wsctl keys list")
            matched.append(theirs.id)
        for endpoint in self._active:
            if key_id := api.signing_key_id(endpoint):
                if (ours := trust.keys.get(key_id)) is None or ours.expired(clock.now()):
                    detail = f"{endpoint.id} is signed with {key_id}, which is not stored or has expired."
                    return Check(name, "fail", detail, f"wsctl webhooks rotate-secret {endpoint.id}")
                named.append(key_id)
        if named:
            detail = f"The provider names {', '.join(named)}, as stored. A wrong secret would show as HTTP 401."
            return Check(name, "pass", detail)
        if matched:
            return Check(name, "pass", f"The provider signs with {', '.join(matched)}, as stored.")
        return Check(name, "skip", "Not checked. The provider names no key to compare with.")

    def _deliveries(self, status: str) -> Iterator[Check]:
        api, name, is_dead = self._api.require(DeliveriesApi), f"{status} deliveries", status == "dead"
        found = [*islice(died_since(api, self._since) if is_dead else find(api, Filter(status)), _MAX_COUNTED + 1)]
        period = f" since {rfc3339(int(self._since))}" if is_dead else ""
        if not found:
            yield Check(name, "pass", f"None{period}.")
            return
        total = f"Over {_MAX_COUNTED}" if len(found) > _MAX_COUNTED else len(found)
        causes = [f"{count} {cause}" for cause, count in Counter(d.cause for d in found).most_common()]
        detail = f"{total}{period}: {'; '.join(causes[:4])}{'; …' if len(causes) > 4 else ''}."
        fix = "wsctl deliveries retry --status dead --wait" if is_dead else "wsctl deliveries list --status failing"
        row = Check(name, "fail" if is_dead else "warn", detail, fix, causes)
        if self._is_the_receiver:
            self._weigh(row, api, found)
        if any(delivery.http_status == 401 for delivery in found):
            self._refused_with_401.append(row)
        yield row

    def _weigh(self, row: Check, api: DeliveriesApi, found: list[Delivery]) -> None:
        """Regrade a row of failed deliveries by whether the inbox has their events. A failed delivery loses nothing if
        its event came another way, such as by a sync."""
        with closing(self._profile.db.reopen()) as db:
            absent = sum(is_absent for _, is_absent in compared_with_inbox(db, api, found))
        if absent:
            row.status = "fail"
            row.detail += f" The inbox may lack {absent} of these events, and so the money in them."
            if not self._api.feed_note:
                row.fix = "wsctl events sync" if row.check.startswith("failing") else row.fix
        elif len(found) <= _MAX_COUNTED:
            row.status = "warn"
            row.detail += " The inbox has all of these events, so they matter only to a receiver of your own."
