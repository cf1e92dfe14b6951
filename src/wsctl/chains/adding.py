"""Giving a chain a node, once the node has shown that it can do the job."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from wsctl import clock
from wsctl.chains import nodes
from wsctl.chains.chain import connect
from wsctl.chains.decimals import true_decimals
from wsctl.chains.rpc.access import NodeAccess
from wsctl.chains.rpc.client import NodeRefused, result_or_error
from wsctl.chains.rpc.group import NodeGroup
from wsctl.chains.rpc.node import NoFinality, Trace, WrongChain
from wsctl.chains.scanning import reason_not_to_scan
from wsctl.errors import UsageError
from wsctl.inbox.batch import assets_of
from wsctl.inbox.policy.assets import change_asset
from wsctl.inbox.repository import nodes as stored
from wsctl.inbox.repository.nodes import NodeState
from wsctl.money.chain import Chain, Head
from wsctl.profile import audit
from wsctl.profile.profile import Profile
from wsctl.providers.provider import Asset

_PATIENCE = 15


class Added(NamedTuple):
    state: NodeState
    refused: dict[str, str]
    """The calls that the node's service refuses, each with its answer."""
    untrusted: list[Asset]
    """The tokens whose deposits were credited without a check. Adding the node turns their `trust_provider` off."""
    unchecked: list[Asset]
    """The tokens whose contracts do not give their decimals."""
    has_gap: bool
    """The chain had a node before, and was not scanned in between."""


def add(
    profile: Profile,
    chain: Chain,
    access: NodeAccess,
    beside: Sequence[NodeAccess],
    reason: str | None,
    trace: Trace | None,
) -> Added:
    """Test the node at `access`, and store it. The chain's nodes become those in `beside`, followed by this one if it
    is not among them."""
    db = profile.db
    tokens = [asset for asset in assets_of(profile).listed() if asset.chain == chain.name and asset.contract]
    wanted = [*beside] if access in beside else [*beside, access]
    with closing(connect(chain, [access], trace, _PATIENCE)) as node:
        head = _head(node)
        refused = _refusals(node, head, [token.contract or "" for token in tokens], is_alone=len(wanted) == 1)
        decimals = {token: true_decimals(token, node) for token in tokens}
    with db.transaction():
        last_scanned = None if reason_not_to_scan(profile, chain) else nodes.cursor_at_removal(db, chain.name)
        if has_gap := last_scanned is not None and last_scanned < head.number:
            stored.add_skipped(db, chain.name, (last_scanned or 0) + 1, head.number, clock.now())
        is_new = nodes.accesses(profile).get(chain) != wanted
        state = nodes.store(profile, chain, wanted, head)
        for token in tokens:
            if token.trust_provider:
                change_asset(profile, Asset(*token[:2], trust_provider=False), f"{chain.name} has a node now.")
            if token.decimals is None and decimals[token] is not None:
                change_asset(profile, Asset(*token[:2], decimals=decimals[token]), "Its contract says so.")
        finality = "" if chain.confirmations is None else f", final after {chain.confirmations} confirmations"
        place = f", as node {wanted.index(access) + 1}" if len(wanted) > 1 else ""
        if is_new:
            detail = f"{chain.kind}, chain id {chain.chain_id}{finality}{place}"
            audit.record(db, "chain.add", chain.name, reason, detail)
    untrusted, unchecked = [t for t in tokens if t.trust_provider], [t for t in tokens if decimals[t] is None]
    return Added(state, refused, untrusted, unchecked, has_gap)


def _head(node: NodeGroup) -> Head:
    try:
        return node.head()
    except WrongChain as error:
        raise UsageError(error.message, "Nothing was changed.", code=error.code) from None
    except NoFinality as error:
        hint = "If this chain has no `finalized` tag, give --confirmations N."
        raise UsageError(f"The node does not say which block is final: {error.problem}.", hint) from None


def _refusals(node: NodeGroup, head: Head, contracts: list[str], is_alone: bool) -> dict[str, str]:
    """Tries each call that wsctl needs. A chain's only node must give logs, and receipts in one way or the other."""
    names = node.nodes[0].call_names
    answers: dict[str, object] = {
        names.receipt: node.receipts(["0" * 64])[0],
        names.scan: result_or_error(node.scan, head.number, head.number, contracts or [f"0x{'0' * 40}"], None),
    }
    if names.receipts_in_block not in answers:
        answers[names.receipts_in_block] = result_or_error(node.receipts_in, head.number)
    refused = {name: answer.problem for name, answer in answers.items() if isinstance(answer, NodeRefused)}
    if is_alone and (names.scan in refused or {names.receipt, names.receipts_in_block} <= refused.keys()):
        error = UsageError(
            f"The node refuses {' and '.join(refused)}, so it could not check deposits and find missed ones.",
            "Nothing was changed. Use another service. This one can still be a second node, with --also.",
            code="node_refuses",
        )
        error.items = [f"{name}: {problem}" for name, problem in refused.items()]
        raise error
    return refused
