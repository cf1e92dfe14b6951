"""Giving a chain its node, and recording how that node is doing."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from msgspec import Struct

from wsctl.chains.access import NodeAccess
from wsctl.chains.chain import KNOWN, Chain, Kind, connect
from wsctl.chains.node import Head, Node, NoFinality, Trace, WrongChain
from wsctl.errors import NodeError, UsageError
from wsctl.inbox.batch import assets_of
from wsctl.inbox.repository import nodes, waiting
from wsctl.inbox.repository.nodes import NodeState
from wsctl.operations.assets import change_asset, checked_chain
from wsctl.operations.decimals import true_decimals
from wsctl.profile import audit
from wsctl.profile.profile import Profile
from wsctl.providers.provider import Asset
from wsctl.store.database import Database
from wsctl.times import rfc3339

_SEALED = "node/"


class NodeRecord(Struct):
    chain: str
    kind: str
    chain_id: int
    confirmations: int | None
    final_block: int
    final_block_at: str
    scanned_block: int
    waiting: int
    problem: str | None
    added_at: str


class Added(NamedTuple):
    state: NodeState
    untrusted: list[Asset]
    """The tokens that were credited on the provider's word until now."""
    unchecked: list[Asset]
    """The tokens whose contracts do not give their decimals."""


def record_of(db: Database, state: NodeState) -> NodeRecord:
    return NodeRecord(
        *state.chain,
        final_block=state.final_block,
        final_block_at=rfc3339(state.final_block_at),
        scanned_block=state.scanned_block,
        waiting=waiting.backlog(db, state.name).deposits,
        problem=state.problem or state.scan_problem,
        added_at=rfc3339(state.added_at),
    )


def described(db: Database, name: str, kind: Kind | None, chain_id: int | None, confirmations: int | None) -> Chain:
    """Options that are left out are taken from the chain's present node, or from its well-known name."""
    try:
        name = checked_chain(name)
    except ValueError as problem:
        raise UsageError(f"{problem}.") from None
    old = nodes.states(db).get(name)
    if not (known := old.chain if old else KNOWN.get(name)):
        if chain_id is None:
            raise UsageError(f"{name} needs --chain-id.", f"These need no options: {', '.join(KNOWN)}.")
        known = Chain(name, kind or "evm", chain_id)
        for other in (*KNOWN.values(), *(state.chain for state in nodes.states(db).values())):
            if (other.kind, other.chain_id) == (known.kind, chain_id):
                message = f"That chain is called {other.name}. Under two names, one payment could be credited twice."
                raise UsageError(message, f"Run `wsctl chain add {other.name}`, and give its assets that --chain.")
    if kind not in (None, known.kind) or chain_id not in (None, known.chain_id):
        message = f"{name} is the {known.kind.upper()} chain with the id {known.chain_id}."
        raise UsageError(message, "Leave out --kind and --chain-id, or choose another name.")
    if confirmations is not None and known.kind == "tron":
        raise UsageError("TRON takes no --confirmations: a block is final there once it is solidified.")
    return known if confirmations is None else known._replace(confirmations=confirmations)


def add(profile: Profile, chain: Chain, access: NodeAccess, reason: str | None, trace: Trace | None) -> Added:
    """A node that replaces another takes over its scan's cursor. Marks the waiting deposits to be decided again."""
    tokens = [asset for asset in assets_of(profile).listed() if asset.chain == chain.name and asset.contract]
    try:
        with closing(connect(chain, access, trace)) as node:
            head = node.head()
            decimals = {token: true_decimals(token, node) for token in tokens}
    except WrongChain as error:
        raise UsageError(error.message, "Nothing was changed.", code=error.code) from None
    except NoFinality as error:
        hint = "If this chain has no `finalized` tag, give --confirmations N."
        raise UsageError(f"The node does not say which block is final: {error.problem}.", hint) from None
    db, now = profile.db, time.time()
    with db.transaction():
        state = NodeState(*chain, now, *head, head.number, now)
        if old := nodes.states(db).get(chain.name):
            state = state._replace(
                added_at=old.added_at, scanned_block=old.scanned_block, caught_up_at=old.caught_up_at
            )
        nodes.put(db, state)
        profile.vault.put(_SEALED + chain.name, access)
        waiting.wake_all(db, chain.name)
        waiting.mark_waiting(db, chain.name)
        for token in tokens:
            if token.trust_provider:
                change_asset(profile, Asset(*token[:2], trust_provider=False), f"{chain.name} has a node now.")
            if token.decimals is None and decimals[token] is not None:
                change_asset(profile, Asset(*token[:2], decimals=decimals[token]), "Its contract says so.")
        finality = "" if chain.confirmations is None else f", final after {chain.confirmations} confirmations"
        audit.record(db, "chain.add", chain.name, reason, f"{chain.kind}, chain id {chain.chain_id}{finality}")
    return Added(state, [t for t in tokens if t.trust_provider], [t for t in tokens if decimals[t] is None])


def decimals_of(profile: Profile, asset: Asset, trace: Trace | None) -> int | None:
    """The true ones, from the chain's node if it has one. Raises if the asset has others."""
    if not (state := nodes.states(profile.db).get(asset.chain or "")):
        return true_decimals(asset, None)
    with connected(profile, state.chain, trace) as node:
        return true_decimals(asset, node)


def remove(profile: Profile, name: str, reason: str | None) -> None:
    """Verdicts stay, and waiting deposits go on waiting. They are marked to be decided again, so that they say why."""
    with profile.db.transaction():
        waiting.mark_waiting(profile.db, name)
        nodes.delete(profile.db, name)
        profile.vault.delete(_SEALED + name)
        audit.record(profile.db, "chain.remove", name, reason)


def skip(db: Database, state: NodeState, block: int, reason: str | None) -> None:
    """Move the cursor over blocks that have not been scanned."""
    with db.transaction():
        nodes.advance_cursor(db, state.name, state.scanned_block + 1, block)
        audit.record(db, "chain.skip", state.name, reason, f"blocks {state.scanned_block + 1} to {block}")


def chosen(db: Database, name: str | None) -> list[NodeState]:
    """The named chain's node, or all nodes. Raises if there is none."""
    states = nodes.states(db)
    if not (found := [state for state in states.values() if name is None or name.strip().lower() == state.name]):
        others = f"These have one: {', '.join(states)}." if states else "Add one: `wsctl chain add CHAIN < url.txt`."
        raise UsageError(f"{name} has no node." if name else "No chain has a node.", others, code="no_node")
    return found


def accesses(profile: Profile) -> dict[Chain, NodeAccess]:
    states = nodes.states(profile.db)
    return {states[name].chain: access for name, access in profile.vault.items(_SEALED, NodeAccess) if name in states}


@contextmanager
def connected(profile: Profile, chain: Chain, trace: Trace | None) -> Iterator[Node]:
    if (access := profile.vault.get(_SEALED + chain.name, NodeAccess)) is None:
        raise UsageError(f"The URL of the node of {chain.name} is lost.", f"Run `wsctl chain add {chain.name}` again.")
    with closing(connect(chain, access, trace)) as node:
        yield node


def probe(db: Database, chain: str, node: Node) -> Head:
    """Ask for the final block, and keep the answer or the failure for `chain list` and the metrics."""
    try:
        head = node.head()
    except NodeError as error:
        if (state := nodes.states(db).get(chain)) and state.problem != error.problem:
            with db.transaction():
                nodes.set_problem(db, chain, error)
        raise
    note_head(db, chain, head)
    return head


def note_head(db: Database, chain: str, head: Head) -> None:
    """The deposits that waited for a block up to this one become due."""
    state, awaited = nodes.states(db).get(chain), waiting.lowest_awaited_block(db, chain, 0)
    any_due = awaited is not None and awaited <= head.number
    if state and (state.problem or state.final_block != head.number or any_due):
        with db.transaction():
            nodes.set_head(db, chain, head)
            waiting.wake(db, chain, head.number)
