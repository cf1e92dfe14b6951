"""The things that the rules speak of: claims, transfers, holds, rulings and ledger entries."""

from collections.abc import Mapping, Sequence, Set
from typing import Literal

from msgspec import Struct

from wsctl.money.assets import Assets
from wsctl.money.judging import ChainStatus, Verdict
from wsctl.providers.events import Facts, TransferState
from wsctl.providers.records import Watch

WhyNot = Literal[
    "not_final", "not_a_deposit", "testnet", "dust", "internal", "rejected", "duplicate", "held", "awaiting_chain"
]
Basis = Literal["chain", "provider", "person"]
SubscriptionStatus = Literal["active", "stopped", "unknown"]

AUTOMATIC = "wsctl"
"""The actor of a ruling or a ledger entry that no person made."""
UPGRADE = "wsctl upgrade"
"""The actor of what was carried over from an earlier release."""
NOT_AT_PROVIDER = "the provider's records do not have it as final"
"""The stored reason of the automatic hold that `reconcile` places. It identifies those holds, so it cannot change."""
CHAIN_SCAN = "chain scan"
"""The subscription id of a payment that only a scan has seen. No provider's id has a space, so none can pose as it."""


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
    pulled_too: bool = False
    """The provider's feed has since shown the same event."""

    @property
    def key(self) -> str:
        return f"{self.event_id} {self.scope} {self.digest}"

    @property
    def is_providers_record(self) -> bool:
        """Someone who has stolen the signing key can send a webhook, but cannot put an event in the feed."""
        return self.pulled_too or not self.signed


class Hold(Struct, frozen=True, gc=False):
    """A reason for a person to look. On a credit that stands, it is called a dispute."""

    code: str
    detail: str
    causes: tuple[str, ...] = ()
    """A name for each piece of evidence behind the hold. A person's release stores these names, and they no longer hold
    the transfer, while new evidence has a new name and holds it again. Since they are stored, their wording cannot
    change. A hold with no causes is not lifted this way: it ends only when its evidence changes."""


class Transfer(Struct, gc=False):
    """A movement of money, as one subscription sees it. Each field is a column of the table `transfers`.

    The rules read only the first four fields and the last three.
    """

    id: str
    subscription_id: str
    credit_key: str
    first_received_at: float

    # The decision
    state: TransferState = "pending"
    provider_status: str = ""
    why_not: WhyNot | None = "not_final"
    basis: Basis | None = None
    rejected: bool = False
    counted: bool = False
    """Totals count this transfer. Several transfers may report one payment, and at most one of them is counted."""
    claimed: bool = False
    """It has been credited at some time."""
    duplicate_of: str | None = None
    """If the same money is credited or counted under another credit key than this transfer's, that key."""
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

    # The wait for the chain. The rules start it, and each inconclusive check updates it.
    chain_detail: str | None = None
    check_at: float | None = None
    """When to ask the node. None if there is nothing to ask."""
    check_block: int | None = None
    """Ask the node before `check_at` if this block becomes final."""
    checked_at: float | None = None
    """When the last verdict was reached."""

    # What the app has heard
    told: str | None = None
    """A summary of what the app was last told about this credit key. None if it has never heard of it."""
    withheld: bool = False
    """A message to the app is held back until the transfer is decided."""
    releases: int = 0
    updates: int = 0

    # More of the decision
    holds: tuple[Hold, ...] = ()
    disputes: tuple[Hold, ...] = ()

    # The evidence
    verdicts: tuple[Verdict, ...] = ()
    """The newest first."""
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
        """The time that --since and --until filter by. The provider PQPA does not say when a transfer occurred, so for
        its transfers this is the time of receipt until the chain gives the block's time."""
        return self.first_received_at if self.occurred_at is None else self.occurred_at

    @property
    def event_ids(self) -> list[str]:
        return [claim.event_id for claim in self.claims]


class Entry(Struct, frozen=True, gc=False):
    """A line of the ledger. A reversal repeats the credit that it takes back. The fields are the table's columns."""

    at: float
    kind: Literal["credit", "reversal"]
    credit_key: str
    transfer_id: str
    amount: str | None
    """None only for a WaaS deposit that an earlier release credited without knowing its asset's decimals."""
    amount_raw: str | None
    decimals: int | None
    asset: str | None
    network: str | None
    chain: str | None
    symbol: str | None
    contract: str | None
    address: str | None
    reference: str | None
    tx_hash: str | None
    block_number: int | None
    block_hash: str | None
    occurred_at: float | None
    basis: Basis
    chain_ref: str | None
    reason: str | None
    actor: str
    seq: int | None = None


class Ruling(Struct, frozen=True):
    """A decision to hold, release or reject the payment under one credit key."""

    credit_key: str
    action: Literal["hold", "release", "reject"]
    at: float
    actor: str
    reason: str | None = None
    reference: str | None = None
    """The customer, if a release names one."""
    lifts: tuple[str, ...] = ()
    """The `Hold.causes` that this ruling clears. For a release, those of every hold that the person was shown. For a
    rejection, those of a `mined_twice` hold (two payments of which only one can be real), which it settles."""
    overrules: tuple[str, ...] | None = None
    """The `Claim.key` of each claim that this ruling declares wrong. For a rejection, every claim that the payment had
    at the time. For a release of a payment whose events conflict, the claims that disagree with the chosen version."""
    seq: int = 0


class BookEntry(Struct, frozen=True):
    address: str
    chain: str
    reference: str | None
    role: Literal["deposit", "treasury"]
    since: float
    reassigned_at: float | None = None
    """When the address was last taken from one customer and given to another."""


class Context(Struct, kw_only=True):
    """What transfers are decided from, apart from their claims and verdicts. Addresses are normalised by `plain`."""

    assets: Assets
    ledger: Mapping[str, Sequence[Entry]] = {}
    """The entries of each credit key, oldest first."""
    rulings: Mapping[str, Sequence[Ruling]] = {}
    nodes: Mapping[str, float] = {}
    """When each chain that has a node got it."""
    credit_confirmed: bool = False
    takes_word: bool = False
    """Accept the provider's word without proof. This is for commands that have no profile, and for the upgrade from
    format 1. No ledger entry is stored in either case."""

    ours_since: Mapping[str, float] = {}
    """When each of our addresses became ours."""
    book: Mapping[str, Sequence[BookEntry]] = {}
    customers: Set[str] = frozenset()
    """The customer references that appear both in the claims and in the operator's address book."""
    subscriptions: Mapping[str, Watch | None] = {}
    """The subscriptions by id, as the provider's API reported them. None means that the API has not shown this one yet,
    so its webhooks are held. An id that is absent is not checked, as when the profile has no API key."""

    lookalikes: Sequence[Transfer] = ()
    """Existing credits that could be the same money as a deposit being decided, where a missing transaction hash hides
    the link: those at the same address that have no hash and, if a deposit has none, those that a scan found."""

    reverted_events: Set[tuple[str, str]] = frozenset()
    """The id and scope of each event that another one takes back."""
    reused_events: Mapping[tuple[str, str], Sequence[str]] = {}
    """The digests of the different events that share one id and scope."""
    unreadable_reversals: Mapping[str, Sequence[tuple[str, str]]] = {}
    """The event id and digest of each quarantined reversal, by the id or bare hash that it names."""

    restating: Set[str] = frozenset()
    """The credit keys whose credits are to be worked out again, under today's settings."""
    now: float = 0
    actor: str = AUTOMATIC
    reason: str | None = None
    """`now`, `actor` and `reason` go into any new ledger entry."""
