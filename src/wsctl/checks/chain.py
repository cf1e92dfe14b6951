"""How the nodes are doing, what waits for them, and how far each chain has been scanned."""

import shlex
import time
from collections.abc import Iterator

from wsctl.checks.report import findings
from wsctl.errors import NodeError
from wsctl.inbox.repository import nodes, waiting
from wsctl.inbox.repository.nodes import NodeState
from wsctl.operations.chain.nodes import connected
from wsctl.operations.chain.scanning import reason_not_to_scan
from wsctl.profile.profile import Profile
from wsctl.providers.records import Check, CheckStatus
from wsctl.times import span
from wsctl.words import counted

_SLOW, _STUCK = 30 * 60, 60 * 60
"""Ages of the final block, and of a waiting deposit. Ethereum alone takes up to 20 minutes to finalize one."""
_BLOCK_TOLERANCE = 64
"""The nodes behind one URL may be this many blocks apart."""
_SCAN_IS_LATE = 10 * 60
_MAX_LISTED = 100


def chains(profile: Profile) -> Iterator[Check]:
    """Each node is asked now, since what `listen` last saw of it may be old."""
    for state in nodes.states(profile.db).values():
        final, row = _node(profile, state)
        yield from (row, _waiting(profile, state.name), _scan(profile, state, final))


def proof(profile: Profile) -> Iterator[Check]:
    """Waiting does not help these deposits, so each cause fails at once."""
    for reason, count, name in waiting.impossible_to_check(profile.db):
        problem, _, command = reason.partition(": `")
        deposits = name if count == 1 else f"{counted(count, 'deposit')}, such as {name},"
        detail = f"{deposits} cannot be credited: {problem}."
        yield Check("proof", "fail", detail, command.rstrip("`").replace("release ID", f"release {shlex.quote(name)}"))


def trusted_deposits(profile: Profile, since: float | None) -> Iterator[Check]:
    """Once other chains have nodes, a forger would pick an asset that is trusted."""
    if found := waiting.credited_on_trust(profile.db, since or 0):
        items = [f"{count} × {asset} on {network}" for network, asset, count in found]
        status: CheckStatus = "warn" if nodes.names(profile.db) else "skip"
        problem = "Not checked on any chain, and credited on the provider's word"
        yield findings("without a node", items, status, problem, "", "wsctl chain add CHAIN")


def _node(profile: Profile, state: NodeState) -> tuple[int, Check]:
    name, fix = f"node {state.name}", f"wsctl chain add {state.name}"
    try:
        with connected(profile, state.chain, None) as node:
            head = node.head()
    except NodeError as error:
        return state.final_block, Check(name, "fail", f"{error.message} Deposits wait meanwhile.", fix)
    age = max(0, time.time() - head.time)
    detail = f"final block, {head.number}, is {span(age)} old."
    if head.number < state.scanned_block - _BLOCK_TOLERANCE:
        detail += f" It had reached {state.scanned_block} before."
    elif age <= _SLOW:
        return head.number, Check(name, "pass", f"Its {detail}")
    return head.number, Check(name, "fail" if age > _STUCK else "warn", f"It is behind: its {detail}", fix)


def _waiting(profile: Profile, chain: str) -> Check:
    name, now, backlog = f"waiting {chain}", time.time(), waiting.backlog(profile.db, chain)
    if backlog.oldest_at is None:
        return Check(name, "pass", "No deposit waits for the chain.")
    detail = f"{counted(backlog.deposits, 'deposit')} waiting, the oldest for {span(now - backlog.oldest_at)}"
    overdue = [f"{name} ({reason})" for name, reason in waiting.overdue(profile.db, chain, now - _SLOW, _MAX_LISTED)]
    fix = "wsctl transfers list --why-not awaiting_chain"
    return findings(name, overdue, "fail", f"{detail}. Overdue", f"{detail}.", fix)


def _scan(profile: Profile, state: NodeState, final: int) -> Check:
    name, fix = f"scan {state.name}", f"wsctl chain scan --chain {state.name}"
    if reason := reason_not_to_scan(profile, state.chain):
        return Check(name, "skip", f"Not scanned: {reason}.")
    behind, age = max(0, final - state.scanned_block), time.time() - state.caught_up_at
    detail = f"At block {state.scanned_block}, {counted(behind, 'block')} behind."
    if state.scan_problem:
        return Check(name, "warn", f"{detail} It cannot go on: {state.scan_problem}.", fix)
    if behind and age > _SCAN_IS_LATE:
        return Check(name, "warn", f"{detail} It last caught up {span(age)} ago.", fix)
    return Check(name, "pass", detail)
