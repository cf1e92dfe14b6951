"""The evidence, laid out for the rules: which transfers are the same money, and what their claims come to.

This is pure code, and judges nothing. `rules.py` explains how it is used.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from math import inf
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import asdict, replace

from wsctl.addresses import bare_hash, plain
from wsctl.grouping import grouped, linked
from wsctl.inbox.model import CHAIN_SCAN, BookEntry, Claim, Context, Hold, Ruling, Transfer
from wsctl.inbox.proofs import ChainProof, is_unproved, proof_of, share_logs
from wsctl.providers.amounts import from_raw, to_raw, trim
from wsctl.providers.events import Facts, TransferState, fingerprint
from wsctl.providers.provider import Asset

# `failed` outranks `final` so that a contradiction errs on the side of not paying.
RANK: dict[TransferState, int] = {"pending": 0, "final": 1, "failed": 2, "reverted": 3}

# These facts may never change once an event has stated them.
FIXED = (
    *("amount", "amount_raw", "decimals", "asset", "network", "contract"),
    *("direction", "kind", "address", "sender", "recipient", "customer"),
)
# These are fixed only among claims that give a block hash. Otherwise a later claim overrides an earlier one.
PLACE = ("tx_hash", "block_hash", "block_number", "transaction_index", "event_index")

_BOTH_OUTCOMES = "its events say that it is both final and failed"
_MAX_VERSIONS = 8  # a conflict holds a payment however many sides it has, and each side costs time


def payments_in(transfers: Sequence[Transfer], context: Context) -> list["Payment"]:
    announced = [transfer for transfer in transfers if transfer.subscription_id != CHAIN_SCAN]
    scanned = [[transfer] for transfer in transfers if transfer.subscription_id == CHAIN_SCAN]
    payments = [Payment(group, context) for group in (*_same_money(announced), *scanned)]
    share_logs(payments)
    for group in linked(payments, lambda payment: payment.names):
        if len(group) > 1:
            neighbours = Neighbours(group)
            for payment in group:
                payment.neighbours = neighbours
    return payments


def _same_money(transfers: Sequence[Transfer]) -> list[list[Transfer]]:
    """Groups the transfers at one address that share an id, or where one reverts an event of another.

    A transfer that has no activity id has the id of its event.
    """
    ids = {transfer.id for transfer in transfers} | {c.reverts for t in transfers for c in t.claims if c.reverts}

    def names(transfer: Transfer) -> Iterator[Hashable]:
        for claim in transfer.claims:
            for name in (transfer.id, claim.event_id, claim.reverts):
                if name in ids:
                    yield claim.facts.network, plain(claim.facts.address or ""), name

    groups = linked(transfers, names)
    return groups if all(map(has_activity_id, groups)) else _joined_by_log(groups)


def has_activity_id(transfers: Iterable[Transfer]) -> bool:
    return any(t.id not in (t.claims[0].event_id, t.claims[0].reverts) for t in transfers)


def _joined_by_log(groups: list[list[Transfer]]) -> list[list[Transfer]]:
    """Joins groups that are one log, which two subscriptions saw under different event ids.
    Two activity ids, or two transfers of one subscription, mean that the log was mined again, so those stay apart."""

    def log(group: list[Transfer]) -> Hashable:
        facts = group[0].claims[0].facts
        return id(group) if facts.event_index is None else place_of(facts)

    joined = []
    for candidates in grouped(groups, log).values():
        activities = sum(has_activity_id(group) for group in candidates)
        subscriptions = [name for group in candidates for name in {transfer.subscription_id for transfer in group}]
        is_certain = activities <= 1 and len(subscriptions) == len({*subscriptions})
        joined += [[transfer for group in candidates for transfer in group]] if is_certain else candidates
    return joined


def stage_rank(claim: Claim) -> tuple[int, int, str]:
    return RANK[claim.state], claim.step, claim.provider_status


def disagreement(claims: Sequence[Claim]) -> str | None:
    if len(claims) == 1:
        return None
    if {"final", "failed"} <= {claim.state for claim in claims}:
        return _BOTH_OUTCOMES
    return disputed_fact({claim.facts for claim in claims})


def contradiction(known: Sequence[Claim], claim: Claim) -> str | None:
    """How a new claim differs from what its transfer shows."""
    if any({claim.state, c.state} == {"final", "failed"} for c in known):
        return _BOTH_OUTCOMES
    return disputed_fact({merged(known[0].facts, known), claim.facts})


def adds_nothing(known: Sequence[Claim], claim: Claim) -> bool:
    return (
        stage_rank(claim) <= max(map(stage_rank, known))
        and merged(known[0].facts, known) == merged(known[0].facts, [*known, claim])
        and claim.reference in (None, *(other.reference for other in known))
        and (claim.occurred_at is None or any((other.occurred_at or inf) <= claim.occurred_at for other in known))
    )


def merged(first: Facts, claims: Sequence[Claim]) -> Facts:
    """`first`, completed by the claims that agree with it. For facts that may change, the latest claim wins."""
    if all(claim.facts == first for claim in claims):
        return first
    facts = first
    for claim in sorted(claims, key=lambda claim: (stage_rank(claim), repr(claim.facts))):
        if claim.facts != facts and not disputed_fact([facts, claim.facts]):
            facts = replace(facts, **{name: value for name, value in asdict(claim.facts).items() if value is not None})
    return facts


def overruled_by(chosen: Facts, state: TransferState, claims: Iterable[Claim]) -> tuple[str, ...]:
    """The keys of the claims that must be wrong if the payment has these facts and this state."""
    wrong = (c for c in claims if {state, c.state} == {"final", "failed"} or disputed_fact([chosen, c.facts]))
    return tuple(sorted({claim.key for claim in wrong}))


def disputed_fact(accounts: Collection[Facts]) -> str | None:
    if len(accounts) == 1:
        return None
    for name in FIXED:
        if len(values := _values(name, accounts)) > 1:
            return f"its events disagree on {name}: {' and '.join(sorted(values)[:3])}"
    pinned = [facts for facts in accounts if facts.block_hash]
    if any(len(_values(name, pinned)) > 1 for name in PLACE):
        return "its events disagree on its place on the chain"
    return None


def _values(name: str, accounts: Iterable[Facts]) -> set[str]:
    return {_normalised(name, value) for facts in accounts if (value := getattr(facts, name)) is not None}


def _normalised(name: str, value: object) -> str:
    text = str(value)
    return trim(text) if name == "amount" else bare_hash(text) if name.endswith("_hash") else plain(text)


class Version(Struct, gc=False):
    """One account of a payment, completed by what the profile knows of its asset and its address."""

    facts: Facts
    asset: Asset
    entry: BookEntry | None
    amount: str | None
    amount_raw: str | None
    address: str
    sender: str
    """`address` and `sender` are normalised by `plain`, and are empty if unknown."""


def _version(facts: Facts, context: Context) -> Version:
    asset = context.assets.find(facts.network, facts.asset)
    amount, raw = facts.amount, facts.amount_raw
    if asset.decimals is not None:
        if amount is None and raw is not None:
            amount = from_raw(raw, asset.decimals)
        elif raw is None and amount is not None and len(trim(amount).partition(".")[2]) <= asset.decimals:
            raw = str(to_raw(amount, asset.decimals))
    address, sender = plain(facts.address or ""), plain(facts.sender or "")
    entry = _book_entry(context.book[address], facts, asset) if address in context.book else None
    return Version(facts, asset, entry, amount, raw, address, sender)


def _book_entry(entries: Sequence[BookEntry], facts: Facts, asset: Asset) -> BookEntry | None:
    """The entry for the asset's chain. If the chain is unknown, any entry will do as long as all agree."""
    for entry in entries:
        if entry.chain in (asset.chain, (facts.network or "").lower()):
            return entry
    is_unanimous = len({(entry.reference, entry.role) for entry in entries}) == 1
    return entries[0] if asset.chain is None and is_unanimous else None


class Payment:
    """Transfers that are the same money."""

    rulings: Sequence[Ruling] = ()
    lifted: frozenset[str] = frozenset()
    rejected = False
    failure_overruled = False
    neighbours: "Neighbours | None" = None
    proof: ChainProof | None = None

    def __init__(self, transfers: list[Transfer], context: Context) -> None:
        self.transfers = sorted(transfers, key=lambda transfer: (transfer.first_received_at, transfer.seq or inf))
        self.context = context
        self.claims: list[Claim] = []
        self.reverted_in: set[str] = set()
        self.occurred_at: float | None = None
        self.names: set[Hashable] = set()
        """The ids and the transaction hash, which link this payment to others."""
        for transfer in self.transfers:
            self.claims += transfer.claims
            self.names.add(transfer.id)
            for claim in transfer.claims:
                if claim.state == "reverted" or (claim.event_id, claim.scope) in context.reverted_events:
                    self.reverted_in.add(transfer.subscription_id)
                if claim.occurred_at is not None and claim.occurred_at < (self.occurred_at or inf):
                    self.occurred_at = claim.occurred_at
        upheld = self._apply_rulings() if context.rulings else self.claims
        self.conflict = disagreement(upheld)
        accounts = self._accounts(upheld) if self.conflict else [merged(upheld[0].facts, upheld)]
        self.versions = [_version(facts, context) for facts in accounts]
        self.facts = accounts[0]
        self.tx = self.facts.tx_hash and bare_hash(self.facts.tx_hash)
        if self.tx:
            self.names.add(self.tx)
        if self.facts.direction == "in" and (context.nodes or any(transfer.verdict for transfer in transfers)):
            self.proof = proof_of(self)

    @property
    def is_finding(self) -> bool:
        return self.transfers[0].subscription_id == CHAIN_SCAN

    @property
    def was_creditable(self) -> bool:
        return any(transfer.claimed for transfer in self.transfers)

    @property
    def is_definite_deposit(self) -> bool:
        """The provider calls it a plain transfer, not a mint, and its status is not provisional."""
        is_certain = self.context.credit_confirmed or not self.latest(self.claims).provisional
        return is_certain and self.facts.kind in (None, "transfer")

    @property
    def state(self) -> TransferState:
        return "reverted" if self.reverted_in else self.latest(self.claims).state

    def is_also_outgoing(self, version: Version) -> bool:
        if not self.neighbours:
            return False
        names = [*logs_of(self, version.facts), destination_of(self, version.facts)]
        return not self.neighbours.outgoing.isdisjoint(names)

    def latest(self, claims: Sequence[Claim]) -> Claim:
        """The most advanced claim. Overruled claims count, except an overruled failure."""
        if self.failure_overruled:
            claims = [claim for claim in claims if claim.state != "failed"]
        return claims[0] if len(claims) == 1 else max(claims, key=stage_rank)

    def _apply_rulings(self) -> list[Claim]:
        """Returns the claims that no person has overruled."""
        keys = {transfer.credit_key for transfer in self.transfers}
        self.rulings = sorted((r for key in keys for r in self.context.rulings.get(key, ())), key=attrgetter("seq"))
        self.rejected = any(ruling.action == "reject" for ruling in self.rulings)
        self.lifted = frozenset(cause for ruling in self.rulings for cause in ruling.lifts)
        overruled = {*next((r.overrules for r in reversed(self.rulings) if r.overrules is not None), ())}
        upheld = [claim for claim in self.claims if claim.key not in overruled] or self.claims
        states = {claim.state for claim in upheld}
        self.failure_overruled = "final" in states and "failed" not in states
        return upheld

    def _accounts(self, upheld: list[Claim]) -> list[Facts]:
        """The facts of each side of a conflict, starting with the first event's."""
        accounts = [*dict.fromkeys(claim.facts for claim in upheld)]
        first = merged(accounts[0], upheld)
        others = [facts for facts in accounts if disputed_fact([first, facts])]
        return [first, *(merged(facts, upheld) for facts in others[:_MAX_VERSIONS])]


class Neighbours:
    """What the payments that share a transaction or an id say about each other."""

    def __init__(self, group: Iterable[Payment]) -> None:
        self.blocks: dict[Hashable, dict[str, list[Payment]]] = {}
        """For each transaction, the final payments in each block."""
        self.outgoing: set[Hashable] = set()
        """The logs of our own outgoing transfers."""
        self.deposits: dict[Hashable, dict[Payment, None]] = {}
        """For each log, the final deposits that name it."""
        self.reverted: dict[Hashable, list[Payment]] = {}
        """For each log in its block, the reverted payments that name it."""
        for payment in group:
            state = "rejected" if payment.rejected else payment.state
            if payment.is_finding or (state == "final" and is_unproved(payment)):
                continue  # `share_logs` deals with findings, and an unproved payment cannot be credited
            for facts in (version.facts for version in payment.versions):
                if (facts.tx_hash and bare_hash(facts.tx_hash)) != payment.tx:
                    continue  # this version names another transaction than the one that links the group
                if state == "final" and (block := block_of(facts)):
                    self.blocks.setdefault((facts.network, payment.tx), {}).setdefault(block, []).append(payment)
                if state == "final" and facts.direction == "in":
                    for log in logs_of(payment, facts):
                        self.deposits.setdefault(log, {})[payment] = None
                if state == "reverted" and facts.event_index is not None:
                    self.reverted.setdefault(place_of(facts), []).append(payment)
                if state in ("pending", "final") and facts.direction == "out":
                    self.outgoing.update(logs_of(payment, facts) or [destination_of(payment, facts)])
        self.doubled = {log: _mined_twice(found) for log, found in self.deposits.items() if len(found) > 1}
        """A hold for each log that several final deposits name."""


def place_of(facts: Facts) -> Hashable:
    """One log in one block, as one address sees it."""
    return facts.network, *(_normalised(name, getattr(facts, name)) for name in ("address", *PLACE))


def block_of(facts: Facts) -> str:
    return " ".join(plain(str(part)) for part in (facts.block_number, facts.block_hash) if part is not None)


def logs_of(payment: Payment, facts: Facts) -> list[Hashable]:
    """The keys that identify the payment's log: its position and its ids. There are none without an event index."""
    if facts.event_index is None:
        return []
    ids = {transfer.id for transfer in payment.transfers}
    return [(facts.network, payment.tx, facts.event_index), *((facts.network, name) for name in ids)]


def destination_of(payment: Payment, facts: Facts) -> Hashable:
    """Stands in for `logs_of` when the provider gives no event index."""
    return facts.network, payment.tx, plain(facts.address or "")


def _mined_twice(group: Iterable[Payment]) -> Hold:
    keys = sorted(payment.transfers[0].credit_key for payment in group)
    ids = sorted({payment.transfers[0].id for payment in group})
    named = f"as {' and '.join(ids[:3])}" if len(ids) > 1 else "at several addresses"
    return Hold("mined_twice", f"one log on the chain is final {named}", (f"log {fingerprint(keys)}",))
