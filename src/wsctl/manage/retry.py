"""Retrying many deliveries: paced, each once, and safe to interrupt."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from wsctl import clock
from wsctl.errors import CheckFailed, Error, OutcomeUnknown
from wsctl.manage.deliveries import await_quiet, follow
from wsctl.manage.pacing import Pace
from wsctl.profile.profile import Profile
from wsctl.providers.capabilities import DeliveriesApi
from wsctl.providers.events import fingerprint
from wsctl.providers.records import Delivery

_RESUME_WITHIN = 86400
"""An older unfinished run belongs to another incident."""


class RetryOutcome(Struct):
    id: str
    event_id: str | None
    outcome: str
    """planned, skipped, queued or refused; after waiting, the delivery's status or `failing`."""
    detail: str | None = None
    profile: str | None = None


class Retry:
    """A plan to retry deliveries. It needs the whole list first, since a retry changes a delivery's status, which would
    shift the pages of a listing that is still being read.

    Each request is recorded in the profile's journal, so that the rerun of an interrupted run does not retry a delivery
    that was retried and has failed again.
    """

    def __init__(self, profile: Profile, api: DeliveriesApi, deliveries: Sequence[Delivery], name: str) -> None:
        """A rerun resumes the unfinished run of the same `name`."""
        self._profile, self._journal, self.api, self._name = profile, profile.journal, api, f"retry/{name}"
        earlier = profile.journal.get(self._name)
        self._resuming = earlier is not None and clock.now() - earlier.started_at < _RESUME_WITHIN
        done = profile.journal.marks(self._name) if self._resuming else set()
        self.skipped: list[RetryOutcome] = []
        self.requests: dict[str, list[Delivery]] = {}
        for delivery in deliveries:
            target = delivery.event_id if api.resends_whole_events and delivery.event_id else delivery.id
            reason = "the interrupted run retried it" if target in done else api.why_not_retry(delivery)
            if reason:
                self.skipped.append(self._outcome(delivery, "skipped", reason))
            else:
                self.requests.setdefault(target, []).append(delivery)
        self.unsent = len(self.requests)

    @property
    def deliveries(self) -> list[Delivery]:
        return [delivery for group in self.requests.values() for delivery in group]

    def causes(self) -> list[tuple[str, int]]:
        return Counter(delivery.cause for delivery in self.deliveries).most_common()

    def planned(self) -> list[RetryOutcome]:
        return self.skipped + [self._outcome(delivery, "planned", delivery.cause) for delivery in self.deliveries]

    def run(
        self, command: str, rate: float, wait: float | None, advance: Callable[[int], None]
    ) -> Iterator[RetryOutcome]:
        """With `wait`, the first retry must succeed before the rest are sent, and all are followed for that long."""
        yield from self.skipped
        if not self._resuming:
            self._journal.end(self._name)
        entry, _ = self._journal.begin(self._name, self._profile.command(command), {})
        pace = Pace(rate)
        following: list[Delivery] = []
        first_tried = wait is None or len(self.requests) == 1
        for target, group in self.requests.items():
            pace.wait()
            failure = self._send(group[0], f"{entry.key}-{fingerprint(target)}")
            self._journal.mark(self._name, target)
            self.unsent -= 1
            advance(1)
            if failure or wait is None:
                yield from (self._outcome(delivery, *failure or ("queued", None)) for delivery in group)
            elif first_tried:
                following += group
            else:
                yield from self._await_first(group, wait)
                first_tried = True
        self._journal.end(self._name)
        if following and wait is not None:
            deadline = clock.monotonic() + wait
            await_quiet(self.api, following, wait)
            yield from self._followed(following, follow(self.api, following, deadline - clock.monotonic()))

    def _send(self, delivery: Delivery, idempotency_key: str) -> tuple[str, str] | None:
        """Returns the outcome and detail of a refusal. An error that would affect every delivery is raised."""
        try:
            self.api.retry(delivery, idempotency_key)
        except Error as error:
            if error.final:
                return "refused", f"{error.code}: {error.message}"
            if isinstance(error, OutcomeUnknown) and not self.api.idempotency_window:
                error.hint = "Run the same command again. It lists first, and retries only what is still dead."
            raise
        return None

    def _await_first(self, group: list[Delivery], wait: float) -> Iterator[RetryOutcome]:
        outcomes = list(self._followed(group, follow(self.api, group, wait, until_failure=True)))
        yield from outcomes
        if failed := next((outcome for outcome in outcomes if outcome.outcome != "delivered"), None):
            self._journal.end(self._name)
            problem = f"The first retry was not delivered ({failed.detail}), so the rest were not sent."
            hint = "Fix the receiver, then run this again. `wsctl smoke --receiver URL` tests it."
            raise CheckFailed(problem, hint, code="receiver_still_failing")

    def _followed(self, before: list[Delivery], latest: dict[str, Delivery]) -> Iterator[RetryOutcome]:
        for delivery in before:
            now = latest.get(delivery.id)
            if now and now.status == "delivered":
                yield self._outcome(now, "delivered")
            elif now and (now.status != "pending" or self.api.is_failing(now)):
                yield self._outcome(now, "failing" if now.status == "pending" else now.status, now.cause)
            else:
                yield self._outcome(delivery, "pending", "not attempted before the timeout")

    def _outcome(self, delivery: Delivery, outcome: str, detail: str | None = None) -> RetryOutcome:
        return RetryOutcome(delivery.id, delivery.event_id, outcome, detail, self._profile.name)
