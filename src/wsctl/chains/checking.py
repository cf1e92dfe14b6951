"""Checking stored deposits against their chains."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from msgspec import Struct

from wsctl import clock
from wsctl.chains import nodes
from wsctl.chains.evidence import gather
from wsctl.chains.rpc.group import NodeGroup
from wsctl.chains.rpc.node import Trace
from wsctl.errors import NodeError, UsageError
from wsctl.grouping import grouped
from wsctl.inbox import verdicts
from wsctl.inbox.history import find_transfers
from wsctl.inbox.pipeline import stored_in_turn
from wsctl.inbox.repository import waiting
from wsctl.inbox.verdicts import NodeAnswer, NodeQuestion
from wsctl.money.judging import PaymentClaim, Verdict, Waiting, judge
from wsctl.profile.profile import Profile

T = TypeVar("T")

_LARGE = 2000
_RESUMED_WITHIN = 86400
_CANNOT_BE_CHECKED = "it cannot be checked"
_UNFINISHED = "chain_check_began"
"""When a run with --since began that has not ended."""
_UNREPORTED = "chain_check_unreported_since"
"""When the oldest run began that has not ended. It may have stored a contradiction, and never printed it."""


class CheckRecord(Struct):
    id: str
    chain_status: str
    detail: str
    chain: str
    credit_key: str


class ChunkSize:
    """How many deposits share a commit: as many as the node answers in about three seconds."""

    def __init__(self) -> None:
        self.size = 25

    @contextmanager
    def timing(self, count: int) -> Iterator[None]:
        began = clock.monotonic()
        yield
        if count:
            self.size = max(5, min(int(3 * count / max(clock.monotonic() - began, 0.001)), 4 * self.size, 500))

    def of(self, items: Sequence[T]) -> Iterator[Sequence[T]]:
        start = 0
        while chunk := items[start : start + self.size]:
            start += len(chunk)
            yield chunk


def ask(node: NodeGroup, asked: Sequence[NodeQuestion]) -> list[NodeAnswer]:
    claims = [claim for _, claim in asked if isinstance(claim, PaymentClaim)]
    evidence = gather(node, [claim.tx_hash for claim in claims], claims)
    answers = []
    for transfer, claim in asked:
        if isinstance(claim, str):
            answers.append(NodeAnswer(transfer, Waiting(f"{_CANNOT_BE_CHECKED}: {claim}")))
        else:
            answers.append(NodeAnswer(transfer, judge(claim, evidence, transfer.decimals)))
    return answers


def failure_in(answers: Sequence[NodeAnswer]) -> str | None:
    return next((outcome.detail for _, outcome in answers if isinstance(outcome, Waiting) and outcome.failed), None)


def check_now(profile: Profile, names: Sequence[str], trace: Trace | None) -> list[str]:
    """Ask the node about those of these transfers that it has yet to give its verdict on, and return their names."""
    unchecked = [name for name in names if any(t.check_at is not None for t in find_transfers(profile, name))]
    for _ in ChainCheck(profile, unchecked, None, trace).run(lambda checked: None) if unchecked else ():
        pass
    return unchecked


class ChainCheck:
    """One run of `chain check`: of the named deposits, of all since a time, or else of the waiting ones."""

    def __init__(self, profile: Profile, names: Collection[str], since: float | None, trace: Trace | None) -> None:
        self._profile, self._db, self._trace, self._since = profile, profile.db, trace, since
        self._chains = {state.name: state.chain for state in nodes.chosen(profile.db, None)}
        self._names, self.contradicted = names, 0
        self.failures: dict[str, str] = {}
        """For each chain whose node failed, the last reason."""
        self.is_resumed = since is not None and clock.now() - float(self._db.meta(_UNFINISHED) or 0) < _RESUMED_WITHIN
        self._seqs = {chain: sorted({*seqs}) for chain, seqs in self._select(names).items()}
        self.total = sum(map(len, self._seqs.values()))

    def run(self, advance: Callable[[int], None]) -> Iterator[CheckRecord]:
        """Each verdict is stored before it is yielded."""
        for name in self._seqs:
            with nodes.connected(self._profile, self._chains[name], self._trace) as node:
                for answers in self._stored(self._answers(name, node), len(self._seqs[name])):
                    advance(len({answer.transfer.seq for answer in answers}))
                    for about_one in grouped(answers, lambda answer: answer.transfer.credit_key).values():
                        record = max((_record(name, answer) for answer in about_one), key=_hope)
                        self.contradicted += record.chain_status == "contradicted"
                        if any(map(_is_unknown_to_node, about_one)) and record.chain_status == "waiting":
                            self.failures[name] = f"a credit stays unchecked: {record.detail}"
                        yield record
        if not self._names:
            with self._db.transaction():
                self._db.set_meta(_UNREPORTED, None)
        if self._since is not None:
            with self._db.transaction():
                self._db.set_meta(_UNFINISHED, None)

    def _select(self, names: Collection[str]) -> dict[str, list[int]]:
        seqs: dict[str, list[int]] = {}
        for name in names:
            for chain, seq in self._named(name):
                seqs.setdefault(chain, []).append(seq)
        if self._since is not None and not self.is_resumed:
            with self._db.transaction():
                self._db.set_meta(_UNFINISHED, clock.now())
        if not (unreported := self._db.meta(_UNREPORTED)) and not names:
            with self._db.transaction():
                self._db.set_meta(_UNREPORTED, clock.now())
        for chain in self._chains:
            found = seqs.setdefault(chain, [])
            if not names:
                found += waiting.waiting_seqs(self._db, chain)
                found += waiting.contradicted_seqs(self._db, chain, float(unreported)) if unreported else []
            if self._since is not None:
                found += waiting.deposit_seqs(self._db, chain, self._since, float(self._db.meta(_UNFINISHED) or "inf"))
        return seqs if not names else {chain: found for chain, found in seqs.items() if found}

    def _named(self, name: str) -> list[tuple[str, int]]:
        found = [t for t in find_transfers(self._profile, name) if t.direction == "in" and t.state == "final"]
        if not found:
            raise UsageError(f"{name} is not a final deposit, and only those are checked.", code="not_a_deposit")
        if not (seqs := [(t.chain, t.seq or 0) for t in found if t.chain and t.chain in self._chains]):
            hint = "See `wsctl chain add --help`." if found[0].chain else "Name it with `wsctl assets set --chain`."
            raise UsageError(f"The chain of {name} {'has no node' if found[0].chain else 'is not known'}.", hint)
        return seqs

    def _stored(self, chunks: Iterator[list[NodeAnswer]], count: int) -> Iterator[list[NodeAnswer]]:
        unstored: deque[list[NodeAnswer]] = deque()

        def outcomes() -> Iterator[verdicts.Outcomes]:
            for answers in chunks:
                unstored.append(answers)
                yield verdicts.outcomes_of(answers)

        for _ in stored_in_turn(self._profile, verdicts.record, outcomes(), count > _LARGE):
            yield unstored.popleft()

    def _answers(self, chain: str, node: NodeGroup) -> Iterator[list[NodeAnswer]]:
        """Yields the node's answers, a chunk at a time. If the node cannot even give its final block, the remaining
        deposits get that failure as their answer, without a request each."""
        chunks, outage = ChunkSize(), self._outage(chain, node)
        for seqs in chunks.of(self._seqs[chain]):
            asked = verdicts.questions(self._profile, chain, seqs)
            if outage:
                yield [NodeAnswer(transfer, outage) for transfer, _ in asked]
                continue
            with chunks.timing(len(asked)):
                answers = ask(node, asked)
            yield answers
            if failure := failure_in(answers):
                self.failures[chain] = failure
                outage = self._outage(chain, node)

    def _outage(self, chain: str, node: NodeGroup) -> Waiting | None:
        try:
            nodes.probe(self._db, chain, node)
        except NodeError as error:
            self.failures[chain] = error.problem
            return Waiting(error.problem, failed=True)
        return None


def _record(chain: str, answer: NodeAnswer) -> CheckRecord:
    transfer, outcome = answer
    status = outcome.status if isinstance(outcome, Verdict) else "waiting"
    return CheckRecord(transfer.id, status, outcome.detail, chain, transfer.credit_key)


def _is_unknown_to_node(answer: NodeAnswer) -> bool:
    """Whether the node left a credited deposit unchecked, for a reason other than a block that is not final yet. A
    deposit that no node could check does not count."""
    transfer, outcome = answer
    is_unanswered = isinstance(outcome, Waiting) and outcome.for_block is None
    return is_unanswered and transfer.creditable and not outcome.detail.startswith(_CANNOT_BE_CHECKED)


def _hope(record: CheckRecord) -> int:
    """Ranks results from worst to best. Events that disagree about a deposit give it several results, and the best of
    them is the one that is reported."""
    return ("contradicted", "waiting", "verified").index(record.chain_status)
