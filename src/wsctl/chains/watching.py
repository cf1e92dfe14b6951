"""What `listen` does about the chains. It runs in a process of its own, so that it never delays a webhook.

Each chain has one thread that checks and one that scans. Their progress is in the store, so they may die at any time.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cached_property
from math import inf
from threading import Event, Thread
from typing import NamedTuple

from wsctl import clock
from wsctl.chains.chain import connect
from wsctl.chains.checking import ChunkSize, ask, failure_in
from wsctl.chains.nodes import probe
from wsctl.chains.rpc.access import NodeAccess
from wsctl.chains.rpc.group import NodeGroup
from wsctl.chains.scanning import Scanner, reason_not_to_scan
from wsctl.errors import Error, NodeError
from wsctl.inbox import verdicts
from wsctl.inbox.model import KeylessInbox
from wsctl.inbox.repository import nodes, transfers, waiting
from wsctl.money.chain import Chain
from wsctl.money.judging import Verdict
from wsctl.money.model import Transfer
from wsctl.providers import PROVIDERS
from wsctl.store.database import Database

_IDLE = 0.25
_PROBE_WHILE_AWAITED, _PROBE_OTHERWISE = 2, 300
"""Seconds between requests for the final block."""
_AWAITED_FOR = 3600
"""Seconds for which a deposit that waits for its block causes frequent polling. A forged deposit may name a block that
is years away, and must not keep a paid node busy until then."""
_LONGEST_BACKOFF = 8
_LEASE = 4
_STALLED_AFTER = 300
_WEBHOOKS_HEAD_START = 10
_ROUNDS_OF_PATIENCE, _LONGEST_PATIENCE = 60, 600
"""How long a provider gets to finish a deposit that it has announced as pending, before the scan stores the payment
itself: this many scan intervals, but at most this many seconds."""


class WatchOptions(NamedTuple):
    provider: str
    profile: str
    nodes: Mapping[Chain, Sequence[NodeAccess]]
    scan_every: float


class WatchReport(NamedTuple):
    problems: dict[str, str | None]
    """For each job, why it fails."""
    alarms: list[str]
    is_stalled: bool


class _Shared:
    options: WatchOptions
    has_lease = False

    def __init__(self) -> None:
        self.jobs: dict[tuple[Chain, str], list[_Job]] = {}
        self.alarms: list[str] = []
        self.holder, self.renew_at = os.urandom(8).hex(), 0.0


_shared = _Shared()


def tick(db: Database, options: WatchOptions) -> WatchReport:
    """Keep a checking and a scanning thread running for each chain, and report on them. If several machines share the
    store, only the one that holds a short lease in it lets its threads work."""
    _shared.options = options
    if not db.is_shared:
        _shared.has_lease = True
    elif clock.monotonic() >= _shared.renew_at:
        _shared.has_lease = nodes.take_watch(db, _shared.holder, clock.now(), _LEASE)
        _shared.renew_at = clock.monotonic() + _LEASE / 4
    wanted = {
        (chain, repr([(one.url, one.headers) for one in access])): access for chain, access in options.nodes.items()
    }
    for key in _shared.jobs.keys() - wanted.keys():
        for job in _shared.jobs.pop(key):
            job.stopped.set()
    for key in wanted.keys() - _shared.jobs.keys():
        _shared.jobs[key] = [kind(db, key[0], wanted[key]) for kind in (_Checking, _Scanning)]
    jobs = [job for pair in _shared.jobs.values() for job in pair]
    alarms = [_shared.alarms.pop(0) for _ in range(len(_shared.alarms))]  # Jobs may append meanwhile.
    return WatchReport({job.title: job.problem for job in jobs}, alarms, any(job.is_stalled for job in jobs))


class _Job(ABC):
    verb: str

    def __init__(self, db: Database, chain: Chain, access: Sequence[NodeAccess]) -> None:
        self.title, self.stopped = f"{self.verb} {chain.name}", Event()
        self.problem: str | None = None
        self._chain, self._round_began = chain, inf
        Thread(target=self._run, args=(db, access), daemon=True).start()

    @property
    def is_stalled(self) -> bool:
        return clock.monotonic() - self._round_began > _STALLED_AFTER

    @abstractmethod
    def _round(self, inbox: KeylessInbox, node: NodeGroup) -> float:
        """Returns the seconds until the next round."""

    def _longest_backoff(self) -> float:
        return _LONGEST_BACKOFF

    def _run(self, db: Database, access: Sequence[NodeAccess]) -> None:
        pause, backoff, inbox = 0.0, _IDLE, None
        with closing(connect(self._chain, access)) as node:
            while not self.stopped.wait(pause):
                self._round_began = clock.monotonic()
                try:
                    inbox = inbox or KeylessInbox(
                        db.reopen(), PROVIDERS[_shared.options.provider], _shared.options.profile
                    )
                    pause = self._round(inbox, node) if _shared.has_lease else _IDLE
                    self.problem, backoff = None, _IDLE
                except Exception as fault:
                    self.problem = fault.with_hint if isinstance(fault, Error) else repr(fault)
                    pause = backoff = min(2 * backoff, self._longest_backoff())
                self._round_began = inf
        if inbox:
            inbox.db.close()


class _Checking(_Job):
    verb = "Checking deposits on"
    _probed_at = -inf

    @cached_property
    def _chunks(self) -> ChunkSize:
        return ChunkSize()

    def _round(self, inbox: KeylessInbox, node: NodeGroup) -> float:
        db, name, now = inbox.db, self._chain.name, clock.now()
        due = waiting.due_seqs(db, name, now, limit := self._chunks.size)
        is_awaited = waiting.lowest_awaited_block(db, name, now - _AWAITED_FOR) is not None
        interval = 0 if self.problem else _PROBE_WHILE_AWAITED if is_awaited else _PROBE_OTHERWISE
        if clock.monotonic() - self._probed_at >= interval:
            self._probe(db, node, due)
        if not due:
            return _IDLE
        with self._chunks.timing(len(due)):
            answers = ask(node, verdicts.questions(inbox, name, due))
        verdicts.record(inbox, verdicts.outcomes_of(answers))
        _shared.alarms += [
            f"The chain contradicts {transfer.id}: {outcome.detail}"
            for transfer, outcome in answers
            if isinstance(outcome, Verdict) and outcome.status == "contradicted"
        ]
        if failure := failure_in(answers):
            raise NodeError(failure)
        return 0.005 if len(due) == limit else _IDLE

    def _probe(self, db: Database, node: NodeGroup, due: list[int]) -> None:
        """While the node is down the deposits stay due, so they are checked as soon as it is back."""
        self._probed_at = clock.monotonic()
        try:
            probe(db, self._chain.name, node)
        except NodeError as error:
            if seqs := [t.seq or 0 for t in transfers.with_seqs(db, due) if t.chain_detail != error.problem]:
                with db.transaction():
                    waiting.reschedule(db, [(error.problem, 0, None, seq) for seq in seqs])
            raise


class _Reading(NamedTuple):
    """One round of the scan."""

    first: int
    last: int
    read_before: int
    began_at: float


class _Scanning(_Job):
    """Each round reads the last round's blocks again, with the new ones, and from the next node."""

    verb = "Scanning"
    _reading: _Reading | None = None

    def _longest_backoff(self) -> float:
        return max(2, _shared.options.scan_every)

    def _round(self, inbox: KeylessInbox, node: NodeGroup) -> float:
        db, name, every = inbox.db, self._chain.name, _shared.options.scan_every
        if not every or reason_not_to_scan(inbox, self._chain) or not (state := nodes.states(db).get(name)):
            return min(every or inf, _WEBHOOKS_HEAD_START)
        head_start = min(every, _WEBHOOKS_HEAD_START)
        if self._reading is None:
            node.scan_with_another()
            self._reading = _Reading(0, probe(db, name, node).number, state.scanned_block, clock.now())
            return head_start  # so that a punctual webhook comes before its payment is found
        # Let deposits that are due be checked first, for up to one scan interval. Their credits wait for the check,
        # both jobs share the node's rate limit, and the scan need not fetch the receipt of a checked deposit.
        if (now := clock.now()) < self._reading.began_at + every and waiting.due_seqs(db, name, now, 1):
            return _IDLE
        try:
            first = max(self._reading.first, state.reread_block + 1)  # a command may have moved the cursor
            if not self._advance(inbox, node, self._reading._replace(first=first)):
                return 0.005
        except NodeError as error:
            if state.scan_problem != error.problem:
                with db.transaction():
                    nodes.set_scan_problem(db, name, error.problem)
            raise
        with db.transaction():
            nodes.note_caught_up(db, name, self._reading.began_at)
        self._reading = None
        return every - head_start

    def _advance(self, inbox: KeylessInbox, node: NodeGroup, reading: _Reading) -> bool:
        """True once the round is complete."""
        patience = min(_ROUNDS_OF_PATIENCE * _shared.options.scan_every, _LONGEST_PATIENCE)
        scanner = Scanner(inbox, self._chain, node, patience)
        if reading.first <= reading.last:
            through, found, failure = scanner.step(reading.first, reading.last, reading.read_before)
            self._reading = reading._replace(first=through + 1)
            self._raise_alarms(found)
            if failure:
                raise failure
            if through < reading.last:
                return False
        self._raise_alarms(scanner.settle_postponed(clock.now()))
        return True

    def _raise_alarms(self, found: list[Transfer]) -> None:
        _shared.alarms += [f"The scan found {t.id}, which no provider announced" for t in found if t.holds]
