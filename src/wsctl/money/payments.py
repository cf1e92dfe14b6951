"""The evidence, laid out for the rules: which transfers are one payment, and what is known of it."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from math import inf
from operator import attrgetter

from wsctl.addresses import plain
from wsctl.grouping import grouped, linked
from wsctl.money import ownership
from wsctl.money.claims import (
    BOTH_OUTCOMES,
    PLACE,
    disputed_fact,
    is_other_money,
    normalised,
    sides,
    stage_rank,
    without_replaced_hashes,
)
from wsctl.money.model import AUTOMATIC, CHAIN_SCAN, Basis, Claim, Context, Entry, Hold, Ruling, Transfer
from wsctl.money.proof import Version, as_credited, version_of
from wsctl.providers.events import Facts, TransferState

_CLOCK_SLACK = 3600


class Payment:
    """The transfers that a provider's ids show to be one movement of money, such as a deposit that two subscriptions
    see. Evidence against one of them counts against all."""

    rulings: Sequence[Ruling] = ()
    lifted: frozenset[str] = frozenset()
    """The `Hold.causes` that rulings have cleared, and that therefore no longer hold this payment."""
    overruled: frozenset[str] = frozenset()
    named_reference: str | None = None
    """The customer, if a person has named one."""
    rejected = False
    refused: frozenset[str] = frozenset()
    """The keys of the claims that a person has rejected."""
    outlived_rejection: Ruling | None = None
    """A rejection that no longer covers the payment, because a final event has since used the same id for different
    money."""
    last_credit: Entry | None = None
    standing: Entry | None = None
    """`last_credit`, unless the ledger has a reversal of it."""
    credit: Entry | None = None
    """`standing`, unless it is being taken back or restated (worked out again at a person's request). While it is set,
    the payment's facts come from this entry, whatever later events or settings say."""

    def __init__(self, transfers: list[Transfer], context: Context) -> None:
        self.context = context
        self.transfers = transfers if len(transfers) == 1 else sorted(transfers, key=arrival)
        self.claims = without_replaced_hashes([claim for transfer in self.transfers for claim in transfer.claims])
        self.verdicts = [verdict for transfer in self.transfers for verdict in transfer.verdicts]
        self.reverted_in = {
            transfer.subscription_id
            for transfer in transfers
            for claim in transfer.claims
            if claim.state == "reverted" or (claim.event_id, claim.scope) in context.reverted_events
        }
        if context.rulings:
            self._read_rulings()
        if context.ledger:
            self._read_ledger()
        upheld = self.upheld(self.claims)
        self._is_failure_overruled = bool(self.overruled) and {c.state for c in upheld} & _OUTCOMES == {"final"}
        self.versions = [version_of(facts, self.verdicts, context) for facts in sides(upheld)]
        """The accounts that the events give of the payment, the most credible first. There are several only if the
        events disagree."""
        self.conflict = self._conflict(upheld) if len(upheld) > 1 else None
        if len(self.versions) > 1:
            self.versions.sort(key=self._credibility, reverse=True)
        self.version = self.versions[0]
        """The one that is shown and credited."""
        if self.credit:
            self.version = as_credited(self.credit, self.version, self.verdicts, context)

    def reopen(self) -> None:
        """The credit is taken back, so the payment is decided afresh."""
        self.credit = None
        self.versions.sort(key=self._credibility, reverse=True)
        self.version = self.versions[0]

    @property
    def is_finding(self) -> bool:
        return self.transfers[0].subscription_id == CHAIN_SCAN

    @property
    def is_restated(self) -> bool:
        return self.last_credit is not None and self.last_credit.credit_key in self.context.restating

    @property
    def is_backed(self) -> bool:
        """It has been credited, and the chain agrees. From then on, the provider's word can only dispute it."""
        if self.last_credit is None or not self.version.is_verified:
            return False
        if self.last_credit.basis == "chain" or (self.standing if self.is_restated else self.credit):
            return True
        return any(ruling.action == "hold" and ruling.actor != AUTOMATIC for ruling in self.rulings)

    @property
    def basis(self) -> Basis | None:
        """What a credit would rest on: the chain, trust in the provider, or a person's release. None if nothing backs
        it yet. Holds are not considered here."""
        version, last = self.version, self.last_credit
        if self.credit:
            return self.credit.basis
        if self.context.takes_word:
            return "provider"
        if version.amount is None or version.is_contradicted:
            return None
        if version.is_verified:
            return "chain"
        if last and last is self.standing and self.is_restated and last.basis != "chain":
            return last.basis
        if version.asset.trust_provider and not (self.verdicts and self._was_contradicted()):
            return "provider"
        return "person" if self.lifted and version.wait in self.lifted else None

    @property
    def state(self) -> TransferState:
        """The state that the provider's events report, whatever the chain says."""
        return "reverted" if self.reverted_in else self.latest(self.claims).state

    @property
    def occurred_at(self) -> float | None:
        if self.credit and self.credit.occurred_at is not None:
            return self.credit.occurred_at
        times = [claim.occurred_at for claim in self.claims if claim.occurred_at is not None]
        if self.version.verdict and (block_time := self.version.verdict.block_time):
            # An untrue time would put the money into another period's totals.
            latest = max(block_time, self.transfers[0].first_received_at) + _CLOCK_SLACK
            return min((time for time in times if block_time - _CLOCK_SLACK <= time <= latest), default=block_time)
        return min(times, default=None)

    @property
    def paid_at(self) -> float:
        """By the chain's clock if possible, since a webhook may be late."""
        block_time = self.version.verdict.block_time if self.version.verdict else None
        return block_time or self.occurred_at or self.transfers[0].first_received_at

    @property
    def earlier_reference(self) -> str | None:
        """A credit that was taken back returns to the same customer, whoever has the address by then."""
        last = None if self.credit or self.is_restated else self.last_credit
        return last.reference if last and plain(last.address or "") == self.version.address else None

    @property
    def books_reference(self) -> str | None:
        """The customer that the address book gives for the address. None for an existing credit if the address was
        given to that customer only after the deposit was paid."""
        entry = ownership.book_entry(self.version, self.context)
        return entry.reference if entry and not (self.credit and self.paid_at < (entry.reassigned_at or 0)) else None

    @property
    def possible_versions(self) -> list[Version]:
        """Once the chain has verified one version, those that it has not are out of the running."""
        if self.is_backed:
            return [self.version]
        return [v for v in self.versions if v.is_verified] if self.versions[0].is_verified else self.versions

    @property
    def fits(self) -> bool:
        """Whether it is final under a subscription that watches its address."""
        return any(self.is_final(transfer) and not self.misfit(transfer) for transfer in self.transfers)

    @property
    def credit_key(self) -> str:
        """The credit key that the ledger has for this payment. If it has none, that of the transfer nearest to being
        credited (final, matching its subscription, and not late), and of those the earliest."""
        if self.last_credit:
            return self.last_credit.credit_key
        return (min(self.transfers, key=self._obstacles) if len(self.transfers) > 1 else self.transfers[0]).credit_key

    def is_final(self, transfer: Transfer) -> bool:
        if self.is_backed and any(claim.state == "final" for claim in transfer.claims):
            return True
        latest = self.latest(transfer.claims)
        is_certain = not latest.provisional or self.context.credit_confirmed or self.credit is not None
        return latest.state == "final" and is_certain and transfer.subscription_id not in self.reverted_in

    def ruled_out(self) -> Iterator[tuple[Version, Ruling]]:
        """The money that a person has held or rejected under this payment's ids."""
        for ruling in self.rulings:
            if ruling.action == "reject" and ruling.overrules:
                refused = sides(self._refused_by(ruling))
                yield from ((version_of(facts, (), self.context), ruling) for facts in refused)
            elif ruling.action != "release" and ruling.actor != AUTOMATIC:
                yield from ((version, ruling) for version in ([self.version] if self.credit else self.versions))

    def misfit(self, transfer: Transfer) -> Hold | None:
        """A hold if the transfer does not match its subscription. If the only trouble is that the provider's API has
        not shown the subscription, there is none for a payment that is credited, or that a person has released."""
        hold = ownership.misfit(transfer, self.version, self.context)
        is_excused = hold and hold.causes and (self.standing or self.lifted.issuperset(hold.causes))
        return None if is_excused else hold

    def providers_reference(self, transfer: Transfer) -> str | None:
        return ownership.providers_reference(transfer, self.upheld(transfer.claims), self.version, self.context)

    def latest(self, claims: Sequence[Claim]) -> Claim:
        """The claim with the most advanced state. Claims that a person has overruled still count, except a `failed` one
        where the person chose `final`."""
        if self._is_failure_overruled:
            claims = [claim for claim in claims if claim.state != "failed"] or claims
        return claims[0] if len(claims) == 1 else max(claims, key=stage_rank)

    def upheld(self, claims: Sequence[Claim]) -> list[Claim]:
        """The claims that no person has overruled, or all if none is left."""
        return (self.overruled and [claim for claim in claims if claim.key not in self.overruled]) or [*claims]

    def _obstacles(self, transfer: Transfer) -> tuple[bool, ...]:
        is_late = any(claim.subscription != "active" for claim in transfer.claims)
        return not self.is_final(transfer), bool(self.misfit(transfer)), is_late

    def _was_contradicted(self) -> bool:
        verdicts = (v for v in self.verdicts if not self.outlived_rejection or v.claim.tx_hash == self.version.tx)
        return any(verdict.status == "contradicted" for verdict in verdicts)

    def _read_rulings(self) -> None:
        keys = {transfer.credit_key for transfer in self.transfers}
        self.rulings = sorted((r for key in keys for r in self.context.rulings.get(key, ())), key=attrgetter("seq"))
        self.lifted = frozenset(cause for ruling in self.rulings for cause in ruling.lifts)
        self.named_reference = next((ruling.reference for ruling in reversed(self.rulings) if ruling.reference), None)
        choices = (r.overrules for r in reversed(self.rulings) if r.action == "release" and r.overrules is not None)
        self.overruled = frozenset(next(choices, ()))
        if rejection := next((ruling for ruling in reversed(self.rulings) if ruling.action == "reject"), None):
            self.refused = refused = frozenset(claim.key for claim in self._refused_by(rejection))
            self.rejected = all(claim.key in refused or claim.state != "final" for claim in self.claims)
            if not self.rejected:
                self.outlived_rejection, self.overruled = rejection, self.overruled | refused

    def _refused_by(self, rejection: Ruling) -> Sequence[Claim]:
        """The claims that a rejection covers: those about the same money as the events that the person saw. A forger
        may have used an id that the provider later gives to a true deposit, and that deposit must not count as
        rejected."""
        if not (seen := [claim.facts for claim in self.claims if claim.key in (rejection.overrules or ())]):
            return self.claims
        return [claim for claim in self.claims if not all(is_other_money(claim.facts, facts) for facts in seen)]

    def _read_ledger(self) -> None:
        for transfer in self.transfers:
            entries = self.context.ledger.get(transfer.credit_key)
            if entries and not self.standing:
                self.last_credit = next(entry for entry in reversed(entries) if entry.kind == "credit")
                self.standing = self.last_credit if entries[-1].kind == "credit" else None
        self.credit = None if self.is_restated else self.standing

    def _conflict(self, upheld: Sequence[Claim]) -> str | None:
        if {claim.state for claim in upheld} >= _OUTCOMES:
            return BOTH_OUTCOMES
        return disputed_fact({claim.facts for claim in upheld})

    def _credibility(self, version: Version) -> tuple[bool, ...]:
        """Where events conflict, the chain picks the version. If it cannot, the earliest stays first."""
        last = self.last_credit
        was_credited = last is not None and _could_be(last, version)
        return (
            was_credited and self.credit is not None,
            any(not ownership.misfit(transfer, version, self.context) for transfer in self.transfers),
            version.is_verified,
            version.is_verified and version.is_deposit,
            version.is_verified and ownership.is_in_book_as(version.facts.customer, version, self.context),
            not version.is_contradicted,
            was_credited,
            version.can_ask,
        )


_OUTCOMES = {"final", "failed"}


def _could_be(credit: Entry, version: Version) -> bool:
    facts = version.facts
    credited = Facts(
        direction="in",
        kind="transfer",
        amount=credit.amount if facts.amount_raw is None else None,
        amount_raw=credit.amount_raw,
        asset=credit.asset,
        network=credit.network,
        address=credit.address,
        tx_hash=credit.tx_hash,
        block_hash=credit.block_hash,
        block_number=credit.block_number,
        customer=credit.reference,
    )
    return not disputed_fact([credited, facts])


def arrival(transfer: Transfer) -> tuple[float, float]:
    return transfer.first_received_at, transfer.seq or inf


def payments_in(transfers: Sequence[Transfer], context: Context) -> list[Payment]:
    announced = [transfer for transfer in transfers if transfer.subscription_id != CHAIN_SCAN]
    scanned = [[transfer] for transfer in transfers if transfer.subscription_id == CHAIN_SCAN]
    groups = [part for group in _linked_by_id(announced) for part in _one_credit_each(group, context)]
    return [Payment(group, context) for group in (*groups, *scanned)]


def _linked_by_id(transfers: Sequence[Transfer]) -> list[list[Transfer]]:
    """Groups the transfers at one address that share an id, or where one reverts an event of another.

    A transfer that has no activity id has the id of its event.
    """
    ids = {transfer.id for transfer in transfers} | {c.reverts for t in transfers for c in t.claims if c.reverts}

    def names(transfer: Transfer) -> Iterator[Hashable]:
        yield transfer.credit_key
        for claim in transfer.claims:
            for name in (transfer.id, claim.event_id, claim.reverts):
                if name in ids:
                    yield claim.facts.network, plain(claim.facts.address or ""), name

    groups = linked(transfers, names)
    return groups if all(map(has_activity_id, groups)) else _joined_by_place(groups)


def has_activity_id(transfers: Iterable[Transfer]) -> bool:
    return any(t.id not in (t.claims[0].event_id, t.claims[0].reverts) for t in transfers)


def _joined_by_place(groups: list[list[Transfer]]) -> list[list[Transfer]]:
    """Joins groups that describe the same log in the same block, which two subscriptions saw under different event ids.

    They stay apart if two of them have an activity id (the provider's id for a transfer, as opposed to an event), or if
    one subscription is in two of them. Either means that the provider saw the log mined a second time.
    """

    def place(group: list[Transfer]) -> Hashable:
        return place_of(group[0].claims[0].facts) or id(group)

    joined = []
    for candidates in grouped(groups, place).values():
        activities = sum(has_activity_id(group) for group in candidates)
        subscriptions = [name for group in candidates for name in {transfer.subscription_id for transfer in group}]
        is_certain = activities <= 1 and len(subscriptions) == len({*subscriptions})
        joined += [[transfer for group in candidates for transfer in group]] if is_certain else candidates
    return joined


def place_of(facts: Facts) -> Hashable:
    """One log in one block, as one address sees it. None if the provider gives no event index."""
    if facts.event_index is None:
        return None
    return facts.network, *(normalised(name, getattr(facts, name)) for name in ("address", "tx_hash", *PLACE))


def _one_credit_each(group: list[Transfer], context: Context) -> list[list[Transfer]]:
    """Splits a group so that no part has two standing credits. Otherwise a forged event that links the ids of two
    credited deposits would merge them, and one credit would be taken back."""
    if len(group) == 1:
        return [group]
    keys = dict.fromkeys(transfer.credit_key for transfer in sorted(group, key=arrival))
    credited = [key for key in keys if (entries := context.ledger.get(key)) and entries[-1].kind == "credit"]
    return [*grouped(group, lambda t: t.credit_key if t.credit_key in credited[1:] else None).values()]
