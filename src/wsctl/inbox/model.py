"""What the inbox keeps: events, the claims in them, transfers, and what the operator has said."""

from collections.abc import Iterable, Mapping, Sequence, Set
from hashlib import sha256
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from wsctl import jsontext
from wsctl.chains.judging import ChainStatus, Verdict
from wsctl.providers.events import Facts, Stage, TransferState
from wsctl.providers.provider import Asset, Provider
from wsctl.providers.signing import Request
from wsctl.store.database import Database

WhyNot = Literal[
    "not_final", "not_a_deposit", "testnet", "dust", "internal", "rejected", "duplicate", "held", "awaiting_chain"
]
SubscriptionStatus = Literal["active", "stopped", "unknown"]
ANY_NETWORK = "*"
AUTOMATIC = "wsctl"
"""The actor of a hold that no person placed."""
NOT_AT_PROVIDER = "the provider's records do not have it as final"
"""The stored reason of the automatic hold that `reconcile` places. It identifies those holds, so it cannot change."""
PRUNED = b'{"wsctl_pruned":"'
CHAIN_SCAN = "chain scan"
"""The subscription id of a finding. No provider's id has a space, so none can pose as it."""


class Inbox(Protocol):
    """The part of a profile that storing and deciding need. It is not encrypted, so it takes no key."""

    @property
    def db(self) -> Database: ...
    @property
    def provider(self) -> Provider: ...
    @property
    def name(self) -> str | None: ...


class KeylessInbox(NamedTuple):
    """An Inbox for a process that has no key to the profile."""

    db: Database
    provider: Provider
    name: str | None


class StoredEvent(Struct, gc=False):
    """The fields are the columns of the table `events`."""

    event_id: str
    ordinal: int
    """Counts the rows that share an `event_id`, which makes the pair unique."""
    scope: str
    digest: str
    type: str
    state: str
    note: str | None
    transfer_id: str | None
    subscription_id: str | None
    reverts: str | None
    source: str
    occurred_at: float | None
    received_at: float
    dated_at: float
    """When the event occurred, or the best guess. A pulled event is forwarded only if this is recent."""
    path: str | None
    headers: str | None
    """The signature's headers as JSON. A pulled event has none."""
    body: bytes
    seq: int | None = None

    @property
    def signed(self) -> bool:
        return self.headers is not None

    @property
    def is_pruned(self) -> bool:
        return self.state in ("accepted", "test") and self.body[: len(PRUNED)] == PRUNED

    def request(self) -> Request:
        headers = {"content-type": "application/json", **jsontext.decode(self.headers.encode())} if self.headers else {}
        return Request(self.path, headers, self.body, self.received_at)


def pruned_body(body: bytes) -> bytes:
    """What a pruned event keeps of its payload."""
    return PRUNED + sha256(body).hexdigest()[:32].encode() + b'"}'


class Claim(Struct, frozen=True, array_like=True, gc=False):
    """What one stored event says about a transfer. These are stored by position, so a new field goes last."""

    event_id: str
    scope: str
    digest: str
    state: TransferState
    provider_status: str
    step: int
    provisional: bool
    facts: Facts
    reference: str | None = None
    occurred_at: float | None = None
    reverts: str | None = None
    signed: bool = False
    """The event came as a webhook, and not from the provider's feed."""
    subscription: SubscriptionStatus = "active"
    """The status when the event arrived. After a restore it is unknown until the provider is asked."""

    @property
    def key(self) -> str:
        return f"{self.event_id} {self.scope} {self.digest}"


def claim_of(event: StoredEvent, stage: Stage, subscription: SubscriptionStatus) -> Claim:
    return Claim(
        event_id=event.event_id,
        scope=event.scope,
        digest=event.digest,
        state=stage.state,
        provider_status=stage.provider_status,
        step=stage.step,
        provisional=stage.provisional,
        facts=stage.facts,
        reference=stage.reference,
        occurred_at=stage.occurred_at,
        reverts=event.reverts,
        signed=event.signed,
        subscription=subscription,
    )


class Hold(Struct, frozen=True, gc=False):
    code: str
    detail: str
    causes: tuple[str, ...] = ()
    """The evidence for the hold. A release lifts these causes, so new evidence holds the transfer again."""


class Transfer(Struct, gc=False):
    """A movement of money, as one subscription sees it. Each field is a column of the table `transfers`."""

    id: str
    subscription_id: str
    credit_key: str
    first_received_at: float

    # Written by `rules.decide`, and by nothing else.
    state: TransferState = "pending"
    provider_status: str = ""
    why_not: WhyNot | None = "not_final"
    rejected: bool = False
    counted: bool = False
    """This transfer stands for its payment in totals."""
    claimed: bool = False
    """The transfer has once been creditable, so the payment keeps this credit key for good."""
    duplicate_of: str | None = None
    """The credit key that the money goes under, if that is not its own."""
    direction: str | None = None
    amount: str | None = None
    amount_raw: str | None = None
    decimals: int | None = None
    asset: str | None = None
    network: str | None = None
    chain: str | None = None
    symbol: str | None = None
    testnet: bool | None = None
    contract: str | None = None
    address: str | None = None
    sender: str | None = None
    tx_hash: str | None = None
    block_number: int | None = None
    block_hash: str | None = None
    event_index: int | None = None
    reference: str | None = None
    occurred_at: float | None = None
    chain_status: ChainStatus | None = None
    chain_ref: str | None = None

    # `rules.decide` sets these when a wait for the chain begins, and each inconclusive check updates them.
    chain_detail: str | None = None
    check_at: float | None = None
    """When to ask the node again. None if there is nothing to ask."""
    check_block: int | None = None
    """Ask the node before `check_at` if this block becomes final."""

    checked_at: float | None = None
    """When `verdict` was reached."""

    # Written by `messages.announce`.
    told: str | None = None
    """A summary of what the app was last told about this credit key. None if it has never heard of it."""
    withheld: bool = False
    """A message to the app is held back until the chain gives its verdict."""
    releases: int = 0
    updates: int = 0

    # These are encoded or numbered by the repository.
    verdict: Verdict | None = None
    holds: tuple[Hold, ...] = ()
    claims: tuple[Claim, ...] = ()
    seq: int | None = None

    @property
    def creditable(self) -> bool:
        return self.why_not is None

    @property
    def hold(self) -> str | None:
        return self.holds[0].detail if self.holds else None

    @property
    def moment(self) -> float:
        """The time that --since and --until filter by. PQPA gives no `occurred_at`."""
        return self.first_received_at if self.occurred_at is None else self.occurred_at

    @property
    def event_ids(self) -> list[str]:
        return [claim.event_id for claim in self.claims]


class Ruling(Struct, frozen=True):
    """A decision to hold, release or reject the payment under one credit key."""

    credit_key: str
    action: Literal["hold", "release", "reject"]
    at: float
    actor: str
    reason: str | None = None
    lifts: tuple[str, ...] = ()
    """The causes of the holds that a release showed, or of the `mined_twice` that a rejection settles."""
    overrules: tuple[str, ...] | None = None
    """If it settled a conflict: the keys of the claims that it found wrong."""
    seq: int = 0


class BookEntry(Struct, frozen=True):
    address: str
    chain: str
    reference: str | None
    role: Literal["deposit", "treasury"]
    since: float


class Assets:
    """Field by field, the operator's entry overrides a built-in one, which overrides one for the network `*`."""

    def __init__(self, built_in: Iterable[Asset] = (), stored: Iterable[Asset] = ()) -> None:
        self._entries = [*built_in, *stored]
        self._found: dict[tuple[str | None, str | None], Asset] = {}

    def listed(self) -> list[Asset]:
        """Every entry, with the fields that it inherits filled in."""
        names = {(entry.network.lower(), entry.asset.lower()): entry for entry in reversed(self._entries)}
        return [self.find(entry.network, entry.asset) for _, entry in sorted(names.items())]

    def find(self, network: str | None, asset: str | None) -> Asset:
        """An asset that nothing describes has no fields but its names, and perhaps its chain."""
        if (found := self._found.get((network, asset))) is None:
            found = Asset(network or ANY_NETWORK, asset or "")
            for name in (ANY_NETWORK, network or ANY_NETWORK):
                for entry in self._entries:
                    if entry.is_named(name, found.asset):
                        found = found.updated(entry)
            if found.chain is None:
                found = found._replace(chain=self._chain_of(network))
            self._found[network, asset] = found
        return found

    def _chain_of(self, network: str | None) -> str | None:
        """The chain of the network's other assets, so that an unknown token cannot avoid the chain check."""
        chains = {e.chain for e in self._entries if e.chain and network and e.network.lower() == network.lower()}
        return chains.pop() if len(chains) == 1 else None


class Context(Struct, kw_only=True):
    """What transfers are decided from, apart from their claims. Addresses are normalised by `plain`."""

    assets: Assets
    credit_confirmed: bool = False
    nodes: Set[str] = frozenset()
    """The names of the chains that have a node."""
    ours_since: Mapping[str, float] = {}
    """When each of our addresses became ours."""
    book: Mapping[str, Sequence[BookEntry]] = {}
    rulings: Mapping[str, Sequence[Ruling]] = {}
    reverted_events: Set[tuple[str, str]] = frozenset()
    """The id and scope of each event that another one takes back."""
    reused_events: Mapping[tuple[str, str], Sequence[str]] = {}
    """The digests of the different events that share one id and scope."""
    unreadable_reversals: Mapping[str, Sequence[tuple[str, str]]] = {}
    """The event id and digest of each quarantined reversal, by the id or bare hash that it names."""
