"""Retrying many deliveries: paced, each once, and safe to interrupt."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from wsctl.errors import CheckFailed, Error, OutcomeUnknown
from wsctl.operations.deliveries import await_quiet, follow
from wsctl.operations.pacing import Pace
from wsctl.profile.profile import Profile
from wsctl.providers.capabilities import DeliveriesApi
from wsctl.providers.events import fingerprint
from wsctl.providers.records import Delivery

_DAY = 86400


class RetryOutcome(Struct):
    id: str
    event_id: str | None
    outcome: str
    """planned, skipped, queued or refused; after waiting, the delivery's status or `failing`."""
    detail: str | None = None


class Retry:
    """A plan made from a finished list, since a retry moves its delivery out of the list being paged.

    The journal marks each request of an unfinished run. Without that, a rerun would retry what has
    died again meanwhile.
    """

    def __init__(self, profile: Profile, api: DeliveriesApi, deliveries: Sequence[Delivery], name: str) -> None:
        """A rerun is known by its `name`."""
        self._profile, self._api, self._name = profile, api, f"retry/{name}"
        earlier = profile.journal.get(self._name)
        self._resuming = earlier is not None and time.time() - earlier.started_at < _DAY  # else another incident
        done = profile.journal.marks(self._name) if self._resuming else set()
        self.skipped: list[RetryOutcome] = []
        self.requests: dict[str, list[Delivery]] = {}
        for delivery in deliveries:
            target = delivery.event_id if api.resends_whole_events and delivery.event_id else delivery.id
            reason = "the interrupted run retried it" if target in done else api.why_not_retry(delivery)
            if reason:
                self.skipped.append(_outcome(delivery, "skipped", reason))
            else:
                self.requests.setdefault(target, []).append(delivery)

        self.unsent = len(self.requests)

    @property
    def deliveries(self) -> list[Delivery]:
        return [delivery for group in self.requests.values() for delivery in group]

    def causes(self) -> list[tuple[str, int]]:
        return Counter(delivery.cause for delivery in self.deliveries).most_common()

    def planned(self) -> list[RetryOutcome]:
        return [
            *self.skipped,
            *(_outcome(delivery, "planned", delivery.cause) for delivery in self.deliveries),
        ]

    def run(
        self, command: str, rate: float, wait: float | None, advance: Callable[[int], None]
    ) -> Iterator[RetryOutcome]:
        """With `wait`, one is tried first, and all are followed for that many seconds."""
        yield from self.skipped
        if not self._resuming:
            self._profile.journal.end(self._name)
        entry, _ = self._profile.journal.begin(self._name, self._profile.command(command), {})
        pace = Pace(rate)
        following: list[Delivery] = []
        proved = wait is None or len(self.requests) == 1
        for target, group in self.requests.items():
            pace.wait()
            failure = self._send(group[0], f"{entry.key}-{fingerprint(target)}")
            self._profile.journal.mark(self._name, target)
            self.unsent -= 1
            advance(1)
            if failure or wait is None:
                yield from (_outcome(delivery, *failure or ("queued", None)) for delivery in group)
            elif proved:
                following += group
            else:
                yield from self._prove(group, wait)
                proved = True
        self._profile.journal.end(self._name)
        if following and wait is not None:
            deadline = time.monotonic() + wait
            await_quiet(self._api, following, wait)
            yield from self._followed(following, follow(self._api, following, deadline - time.monotonic()))

    def _send(self, delivery: Delivery, idempotency_key: str) -> tuple[str, str] | None:
        """What went wrong for this one. What would go wrong for all is raised."""
        try:
            self._api.retry(delivery, idempotency_key)
        except Error as error:
            if error.final:
                return "refused", f"{error.code}: {error.message}"
            if isinstance(error, OutcomeUnknown) and not self._api.idempotency_window:
                error.hint = "Run the same command again. It lists first, and retries only what is still dead."
            raise
        return None

    def _prove(self, group: list[Delivery], wait: float) -> Iterator[RetryOutcome]:
        outcomes = list(self._followed(group, follow(self._api, group, wait, until_failure=True)))
        yield from outcomes
        if failed := next((outcome for outcome in outcomes if outcome.outcome != "delivered"), None):
            self._profile.journal.end(self._name)
            raise CheckFailed(
                f"The first retry was not delivered ({failed.detail}), so the rest were left alone.",
                "Mend the receiver, then run this again. `wsctl smoke --receiver URL` tests it.",
                code="receiver_still_failing",
            )

    def _followed(self, before: list[Delivery], latest: dict[str, Delivery]) -> Iterator[RetryOutcome]:
        for delivery in before:
            now = latest.get(delivery.id)
            if now and now.status == "delivered":
                yield _outcome(now, "delivered")
            elif now and (now.status != "pending" or self._api.is_failing(now)):
                yield _outcome(now, "failing" if now.status == "pending" else now.status, now.cause)
            else:
                yield _outcome(delivery, "pending", "not attempted before the timeout")


def _outcome(delivery: Delivery, outcome: str, detail: str | None = None) -> RetryOutcome:
    return RetryOutcome(delivery.id, delivery.event_id, outcome, detail)
