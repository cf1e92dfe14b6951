"""Giving a chain its node, and recording how that node is doing."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct

from wsctl import clock
from wsctl.chains.chain import KNOWN, connect
from wsctl.chains.decimals import true_decimals
from wsctl.chains.rpc.access import NodeAccess
from wsctl.chains.rpc.node import Trace
from wsctl.errors import NodeError, UsageError
from wsctl.inbox.policy.assets import checked_chain
from wsctl.inbox.repository import nodes, waiting
from wsctl.inbox.repository.nodes import NodeState
from wsctl.money.chain import Chain, Head, Kind
from wsctl.profile import audit
from wsctl.profile.profile import Profile
from wsctl.providers.provider import Asset
from wsctl.store.database import Database
from wsctl.times import rfc3339

if TYPE_CHECKING:
    from wsctl.chains.rpc.group import NodeGroup

_FIRST, _OTHERS = "node/", "other-nodes/"
"""Prefixes of the names in the profile's encrypted vault: for a chain's first node, and for the list of its others."""
_LAST_CURSOR = "scan_cursor_at_removal "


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
    nodes: int


def record_of(db: Database, state: NodeState) -> NodeRecord:
    return NodeRecord(
        *state.chain,
        final_block=state.final_block,
        final_block_at=rfc3339(state.final_block_at),
        scanned_block=state.scanned_block,
        waiting=waiting.backlog(db, state.name).deposits,
        problem=state.problem or state.scan_problem,
        added_at=rfc3339(state.added_at),
        nodes=state.node_count,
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
    if kind not in (None, known.kind) or chain_id not in (None, known.chain_id):
        message = f"{name} is the {known.kind.upper()} chain with the id {known.chain_id}."
        raise UsageError(message, "Leave out --kind and --chain-id, or choose another name.")
    if confirmations is not None and known.kind == "tron":
        raise UsageError("TRON takes no --confirmations: a block is final there once it is solidified.")
    return known if confirmations is None else known._replace(confirmations=confirmations)


def store(profile: Profile, chain: Chain, accesses: Sequence[NodeAccess], head: Head) -> NodeState:
    """Store the chain's nodes, and mark its waiting deposits to be decided again.

    If the chain has nodes already, the scan goes on from where it was. Otherwise it starts after `head`.
    """
    db, now = profile.db, clock.now()
    state = NodeState(*chain, now, *head, now, head.number, head.number, now, len(accesses))
    if old := nodes.states(db).get(chain.name):
        kept = ("added_at", "scanned_block", "reread_block", "caught_up_at")
        state = state._replace(**{name: getattr(old, name) for name in kept})
    nodes.put(db, state)
    profile.vault.put(_FIRST + chain.name, accesses[0])
    profile.vault.put(_OTHERS + chain.name, accesses[1:])
    waiting.wake_all(db, chain.name)
    waiting.mark_waiting(db, chain.name)
    return state


def decimals_of(profile: Profile, asset: Asset, trace: Trace | None) -> int | None:
    """The token's real decimals, from the built-in table or the chain's node. Raises if `asset` has a different
    number."""
    if not (state := nodes.states(profile.db).get(asset.chain or "")):
        return true_decimals(asset, None)
    with connected(profile, state.chain, trace) as node:
        return true_decimals(asset, node)


def remove(profile: Profile, name: str, reason: str | None) -> None:
    """Remove the chain's nodes. Deposits that were checked keep their results. Those that were waiting go on waiting,
    and are marked to be decided again, so that they give the missing node as the reason."""
    with profile.db.transaction():
        waiting.mark_waiting(profile.db, name)
        profile.db.set_meta(_LAST_CURSOR + name, nodes.states(profile.db)[name].reread_block)
        nodes.delete(profile.db, name)
        profile.vault.delete(_FIRST + name)
        profile.vault.delete(_OTHERS + name)
        audit.record(profile.db, "chain.remove", name, reason)


def cursor_at_removal(db: Database, name: str) -> int | None:
    """How far a chain had been scanned when it lost its node. Older releases kept only the scanned ranges."""
    if name in nodes.names(db):
        return None
    block = db.meta(_LAST_CURSOR + name)
    return nodes.last_scanned(db, name) if block is None else int(block)


def skip(db: Database, state: NodeState, block: int, reason: str | None) -> None:
    """Move the cursor over blocks that have not been scanned. They stay on record as a gap."""
    first = state.reread_block + 1
    with db.transaction():
        nodes.advance_cursors(db, state.name, first, block, block)
        nodes.add_skipped(db, state.name, first, block, clock.now())
        audit.record(db, "chain.skip", state.name, reason, f"blocks {first} to {block}")


def chosen(db: Database, name: str | None) -> list[NodeState]:
    """The named chain's node, or all nodes. Raises if there is none."""
    states = nodes.states(db)
    if not (found := [state for state in states.values() if name is None or name.strip().lower() == state.name]):
        others = f"These have one: {', '.join(states)}." if states else "Add one: `wsctl chain add CHAIN < url.txt`."
        shown = "That chain" if "/" in (name or "") else name  # it may be a node's URL, with its key
        raise UsageError(f"{shown} has no node." if name else "No chain has a node.", others, code="no_node")
    return found


def accesses_of(profile: Profile, chain: str) -> list[NodeAccess]:
    first = profile.vault.get(_FIRST + chain, NodeAccess)
    return [first, *(profile.vault.get(_OTHERS + chain, list[NodeAccess]) or ())] if first else []


def accesses(profile: Profile) -> dict[Chain, list[NodeAccess]]:
    states = nodes.states(profile.db).values()
    return {state.chain: found for state in states if (found := accesses_of(profile, state.name))}


@contextmanager
def connected(profile: Profile, chain: Chain, trace: Trace | None) -> Iterator["NodeGroup"]:
    if not (found := accesses_of(profile, chain.name)):
        raise UsageError(f"The URL of the node of {chain.name} is lost.", f"Run `wsctl chain add {chain.name}` again.")
    with closing(connect(chain, found, trace)) as group:
        yield group


def probe(db: Database, chain: str, node: "NodeGroup") -> Head:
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
    """Store the newest final block. Deposits that were waiting for their block to be final become due for a check."""
    state, awaited = nodes.states(db).get(chain), waiting.lowest_awaited_block(db, chain, 0)
    any_due = awaited is not None and awaited <= head.number
    if state and (state.problem or state.final_block != head.number or any_due):
        with db.transaction():
            nodes.set_head(db, chain, head, clock.now())
            waiting.wake(db, chain, head.number)
