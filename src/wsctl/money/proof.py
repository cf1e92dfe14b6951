"""Rule 1: no proof, no credit.

A version is one account of a payment. It is completed from the profile's assets, and paired with the chain's verdict.
"""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from wsctl.addresses import bare_hash, plain
from wsctl.money.assets import ANY_NETWORK
from wsctl.money.judging import Money, PaymentClaim, Verdict
from wsctl.money.model import Context, Entry, Transfer
from wsctl.providers.amounts import from_raw, to_raw, trim
from wsctl.providers.events import Facts, fingerprint
from wsctl.providers.provider import Asset

_is_hash = re.compile(r"[0-9a-f]{64}").fullmatch


class Version(Struct, gc=False):
    facts: Facts
    asset: Asset
    amount: str | None
    amount_raw: str | None
    address: str
    """Normalised by `plain`, and empty if unknown."""
    tx: str
    """Normalised by `bare_hash`, and empty if unknown."""
    question: PaymentClaim | None = None
    """What the chain must show. None if too little is known to ask."""
    can_ask: bool = False
    """There is a question, and a node to put it to."""
    verdict: Verdict | None = None

    @property
    def money(self) -> Money:
        """Two payments are the same money if this is equal. The provider's own words stand in for what is unknown."""
        asset = self.asset
        token = plain(asset.contract) if asset.contract else asset.asset.lower()
        amount = self.amount_raw or trim(self.amount or "")
        return asset.chain or asset.network.lower(), self.tx, token, self.address, amount

    @property
    def money_as_claimed(self) -> Money:
        """The same in the provider's words alone, which stay as they are when an asset is described anew."""
        facts = self.facts
        return (
            facts.network or "",
            self.tx,
            facts.asset or "",
            self.address,
            facts.amount_raw or trim(facts.amount or ""),
        )

    @property
    def is_deposit(self) -> bool:
        return self.facts.direction == "in" and self.facts.kind in (None, "transfer")

    @property
    def is_verified(self) -> bool:
        return self.verdict is not None and self.verdict.status == "verified"

    @property
    def is_contradicted(self) -> bool:
        return self.verdict is not None and self.verdict.status == "contradicted"

    @property
    def is_open(self) -> bool:
        """A node can be asked about this version, and there is no verdict yet."""
        return self.can_ask and self.verdict is None

    @property
    def lack(self) -> "Lack":
        return lack(self.asset, self.amount, self.facts.tx_hash, self.facts.address)

    @property
    def wait(self) -> str:
        """The name that a person's release stores in order to credit this money without waiting for the chain. It is
        made from the money, so the release does not carry over to another transaction, address or amount."""
        return f"waiting {fingerprint(self.money)}"


def version_of(facts: Facts, verdicts: Sequence[Verdict], context: Context) -> Version:
    """What the events say, under today's assets."""
    if facts.network or facts.address or facts.tx_hash:
        asset = context.assets.find(facts.network, facts.asset)
    else:
        asset = context.assets.on_any_network(facts.asset)
    version = _with_verdict(facts, asset, *_both_amounts(facts.amount, facts.amount_raw, asset), verdicts, context)
    if version.is_verified and facts.decimals not in (None, asset.decimals):
        # The chain has vouched for the smallest units, and not for what the event makes of them.
        version.amount, _ = _both_amounts(None, version.amount_raw, asset)
    return version


def question_of(shown: Transfer, context: Context) -> PaymentClaim | None:
    """What the chain must show for this decided transfer, worked out from its columns without loading its claims."""
    asset = context.assets.find(shown.network, shown.asset)
    return _question(shown, asset, plain(shown.address or ""), bare_hash(shown.tx_hash or ""), shown.amount_raw)


def _question(place: Facts | Transfer, asset: Asset, address: str, tx: str, raw: str | None) -> PaymentClaim | None:
    if not (asset.chain and asset.contract and address and raw and _is_hash(tx)):
        return None
    block_hash = bare_hash(place.block_hash) if place.block_hash else None
    return PaymentClaim(asset.chain, tx, plain(asset.contract), address, raw, place.block_number, block_hash)


def as_credited(credit: Entry, version: Version, verdicts: Sequence[Verdict], context: Context) -> Version:
    """The payment as its ledger entry records it. Current settings supply only what the entry lacks for a check on the
    chain."""
    today = context.assets.find(credit.network, credit.asset)
    chain = credit.chain or today.chain
    asset = today._replace(
        chain=chain,
        symbol=credit.symbol,
        contract=credit.contract or (today.contract if today.chain == chain else None),
        decimals=today.decimals if credit.decimals is None else credit.decimals,
        testnet=None,
    )
    place = {name: getattr(credit, name) for name in ("network", "asset", "address", "tx_hash")}
    place |= {"block_number": credit.block_number, "block_hash": credit.block_hash}
    facts = replace(version.facts, direction="in", **{name: value for name, value in place.items() if value})
    return _with_verdict(facts, asset, *_both_amounts(credit.amount, credit.amount_raw, asset), verdicts, context)


def _both_amounts(amount: str | None, raw: str | None, asset: Asset) -> tuple[str | None, str | None]:
    """WaaS gives only the smallest units, and PQPA only whole tokens."""
    if asset.decimals is not None:
        if amount is None and raw is not None:
            return from_raw(raw, asset.decimals), raw
        if raw is None and amount is not None and len(trim(amount).partition(".")[2]) <= asset.decimals:
            return amount, str(to_raw(amount, asset.decimals))
    return amount, raw


def _with_verdict(
    facts: Facts, asset: Asset, amount: str | None, raw: str | None, verdicts: Sequence[Verdict], context: Context
) -> Version:
    version = Version(facts, asset, amount, raw, plain(facts.address or ""), bare_hash(facts.tx_hash or ""))
    version.question = question = _question(facts, asset, version.address, version.tx, raw)
    version.can_ask = question is not None and asset.chain in context.nodes
    if verdicts:
        if question:
            version.verdict = next((verdict for verdict in verdicts if verdict.answers(question)), None)
        if version.verdict is None and not version.can_ask:
            # Removing the node or the asset must not be a way round a contradiction.
            version.verdict = next((v for v in verdicts if _may_contradict(v, version)), None)
    return version


def _may_contradict(verdict: Verdict, version: Version) -> bool:
    claim = verdict.claim
    return verdict.status == "contradicted" and claim.tx_hash == version.tx and claim.address == version.address


class Lack(NamedTuple):
    """Why a deposit can be neither checked nor credited."""

    problem: str
    command: str
    """The words after `wsctl` that supply what is lacking."""

    def __str__(self) -> str:
        return f"{self.problem}: `wsctl {self.command}`"


def lack(asset: Asset, amount: str | None, tx_hash: str | None, address: str | None) -> Lack:
    names = shlex.join([asset.network, asset.asset])
    where = "with no network" if asset.network == ANY_NETWORK else f"on {asset.network}"
    trust, release = f"assets set {names} --trust-provider", "transfers release ID"
    if asset.trust_provider and amount is None:
        return Lack(f"the decimals of {asset.asset} {where} are not known", f"assets set {names} --decimals N")
    if not (tx_hash or address):
        decimals = " --decimals N" if amount is None else ""
        return Lack("it is in no transaction, so only the provider's word can back it", trust + decimals)
    if not (asset.chain and asset.contract):
        problem = f"{asset.asset} {where} has no contract to check. A native coin needs --trust-provider, and a token"
        chain = "" if asset.chain else " --chain CHAIN"
        return Lack(problem, f"assets set {names}{chain} --contract ADDRESS --decimals N")
    if asset.decimals is None:
        return Lack(f"the decimals of {asset.asset} {where} are not known", f"assets set {names} --decimals N")
    if not (tx_hash and address):
        return Lack(f"the provider gives no {'address' if tx_hash else 'transaction hash'}", release)
    if not _is_hash(bare_hash(tx_hash)):
        return Lack("its transaction hash is not 64 hex digits", release)
    return Lack(f"{asset.chain} has no node", f"chain add {asset.chain}")
