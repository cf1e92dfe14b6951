"""How the nodes are doing, what waits for them, and how far each chain has been scanned."""

import shlex
from collections.abc import Iterator

from wsctl import clock
from wsctl.chains.nodes import connected, note_head
from wsctl.chains.rpc.client import result_or_error
from wsctl.chains.rpc.group import NodeGroup
from wsctl.chains.scanning import reason_not_to_scan
from wsctl.check_rows import Check, CheckStatus, findings
from wsctl.errors import NodeError
from wsctl.inbox.repository import nodes, waiting
from wsctl.inbox.repository.nodes import NodeState
from wsctl.money.chain import Head
from wsctl.profile.profile import Profile
from wsctl.times import span
from wsctl.words import counted

_SLOW, _STUCK = 30 * 60, 60 * 60
"""How long a final block may stand still, or a deposit wait, beyond the time by which the chain's finality trails."""
_ANCIENT = 86400
"""No chain's finality trails by this much, so a node that is advancing through such blocks is still syncing."""
_PATIENCE = 3
_BLOCK_TOLERANCE = 64
"""The nodes behind one URL may be this many blocks apart."""
_SCAN_IS_LATE = 30 * 60
_MAX_LISTED = 100


def chains(profile: Profile) -> Iterator[Check]:
    """Each node is asked now, since what `listen` last saw of it may be old."""
    for state in nodes.states(profile.db).values():
        row = _node(profile, state)
        state = nodes.states(profile.db).get(state.name, state)
        yield from (row, _waiting(profile, state), _scan(profile, state))


def proof(profile: Profile) -> Iterator[Check]:
    """A failing row for each reason why deposits cannot be checked on their chain, such as a missing node. Time will
    not cure these, so there is no grace period."""
    for reason, count, name in waiting.impossible_to_check(profile.db):
        problem, _, command = reason.partition(": `")
        deposits = name if count == 1 else f"{counted(count, 'deposit')}, such as {name},"
        detail = f"{deposits} cannot be credited: {problem}."
        yield Check(
            "proof",
            "fail",
            detail,
            command.rstrip("`").replace("release ID", f"release {shlex.quote(name)}"),
            cause=problem,
        )


def trusted_deposits(profile: Profile, since: float | None) -> Iterator[Check]:
    """Deposits that were credited on the provider's word alone. This is a warning once any chain has a node, since a
    forger would then pick one of the assets that are not checked."""
    if found := waiting.credited_on_trust(profile.db, since or 0):
        items = [f"{count} × {asset} on {network}" for network, asset, count in found]
        status: CheckStatus = "warn" if nodes.names(profile.db) else "skip"
        problem = "Not checked on any chain, and credited on the provider's word"
        yield findings("without a node", items, status, problem, "", "wsctl chain add CHAIN")


def _node(profile: Profile, state: NodeState) -> Check:
    name, fix = f"node {state.name}", f"wsctl chain add {state.name}"
    with connected(profile, state.chain, None) as group:
        answers = [result_or_error(NodeGroup([node], _PATIENCE).head) for node in group.nodes]
    heads = [answer for answer in answers if isinstance(answer, Head)]
    newest = max((head.number for head in heads), default=0)
    for place, answer in enumerate(answers):
        if isinstance(answer, Head) and answer.number < newest - _BLOCK_TOLERANCE:
            answers[place] = NodeError(f"it is {counted(newest - answer.number, 'block')} behind another")
    failures = [
        f"Node {place}: {answer.problem}." if len(answers) > 1 else answer.message
        for place, answer in enumerate(answers, 1)
        if isinstance(answer, NodeError)
    ]
    if not heads:
        meanwhile = f"Deposits wait meanwhile, and the blocks from {state.reread_block + 1} on are in doubt."
        return Check(name, "fail", " ".join([*failures, meanwhile]), fix)
    note_head(profile.db, state.name, head := max(heads))
    state, now = nodes.states(profile.db).get(state.name, state), clock.now()
    still, age = now - state.advanced_at, max(0, now - head.time)
    detail = f"final block, {head.number}, is {span(age)} old"
    if age > _ANCIENT or still > _SLOW + state.finality:
        status: CheckStatus = "fail" if age > _ANCIENT or still > _STUCK + state.finality else "warn"
        return Check(name, status, f"It is behind: its {detail}, and last advanced {span(still)} ago.", fix)
    if head.number < state.scanned_block - _BLOCK_TOLERANCE:
        return Check(name, "warn", f"It is behind: its {detail}. It had reached {state.scanned_block} before.", fix)
    if failures:
        return Check(name, "warn", f"{' '.join(failures)} Another has taken over.", fix)
    return Check(name, "pass", f"Its {detail}.")


def _waiting(profile: Profile, state: NodeState) -> Check:
    chain = state.name
    name, now, backlog = f"waiting {chain}", clock.now(), waiting.backlog(profile.db, chain)
    if backlog.oldest_at is None:
        return Check(name, "pass", "No deposit waits for the chain.")
    detail = f"{counted(backlog.deposits, 'deposit')} waiting, the oldest for {span(now - backlog.oldest_at)}"
    overdue = [
        f"{name} ({reason})"
        for name, reason in waiting.overdue(profile.db, chain, now - _SLOW - state.finality, _MAX_LISTED)
    ]
    fix = "wsctl transfers list --why-not awaiting_chain"
    return findings(name, overdue, "fail", f"{detail}. Overdue", f"{detail}.", fix)


def _scan(profile: Profile, state: NodeState) -> Check:
    name, fix = f"scan {state.name}", f"wsctl chain scan --chain {state.name}"
    if reason := reason_not_to_scan(profile, state.chain):
        return Check(name, "skip", f"Not scanned: {reason}.")
    behind, age = max(0, state.final_block - state.scanned_block), clock.now() - state.caught_up_at
    detail = f"At block {state.scanned_block}, {counted(behind, 'block')} behind."
    if state.scan_problem:
        doubt = f"The blocks from {state.reread_block + 1} on are in doubt"
        return Check(name, "fail", f"{detail} {doubt}: {state.scan_problem}.", fix)
    if behind and age > _SCAN_IS_LATE:
        return Check(name, "warn", f"{detail} It last caught up {span(age)} ago.", fix)
    return Check(name, "pass", detail)
