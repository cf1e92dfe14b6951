"""Reading final blocks for payments of our assets to our addresses."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from wsctl import clock
from wsctl.chains.checking import ChunkSize
from wsctl.chains.evidence import gather
from wsctl.chains.rpc.group import NodeGroup
from wsctl.chains.rpc.node import MAX_RECIPIENTS, Scanned
from wsctl.errors import NodeError
from wsctl.inbox import findings
from wsctl.inbox.backlog import up_to_date
from wsctl.inbox.model import Inbox
from wsctl.inbox.repository import addresses, nodes
from wsctl.money.chain import Chain, ScannedTransfer
from wsctl.money.judging import Evidence, Receipt, Verdict, judge
from wsctl.money.model import Transfer

_FIRST_CHUNK = 5
_is_address = re.compile(r"0x[0-9a-f]{40}|T\w{33}").fullmatch


class Step(NamedTuple):
    through: int
    found: list[Transfer]
    failure: NodeError | None


def reason_not_to_scan(inbox: Inbox, chain: Chain) -> str | None:
    if not findings.tokens_on(inbox, chain.name):
        return f"no asset has a contract on {chain.name}"
    return None if addresses.few_of_ours(inbox.db, chain.address_prefix, 0) is None else "no address is known yet"


class Scanner:
    def __init__(self, inbox: Inbox, chain: Chain, node: NodeGroup, patience: float = 0) -> None:
        """`patience` is how many seconds a provider gets to finish a deposit that it has announced as pending."""
        self._inbox, self._db, self._chain, self._node, self._patience = inbox, inbox.db, chain, node, patience
        self._chunks = ChunkSize()

    def step(self, first: int, last: int, read_before: int | None = None) -> Step:
        """Scan from `first` as far towards `last` as the nodes allow at once, and store any unannounced payments.

        An EVM node can silently miss a payment, so its blocks count as scanned only after two readings. If
        `read_before` is given, the blocks up to it have had one reading already, and this call reads only once.
        Otherwise it reads twice. The chain's stored scan position advances only if no block before `first` would be
        skipped.
        """
        db, name = self._db, self._chain.name
        watched_seq, tokens = addresses.newest_watched_seq(db), findings.tokens_on(self._inbox, name)
        few = addresses.few_of_ours(db, self._chain.address_prefix, MAX_RECIPIENTS)
        recipients = None if few is None else sorted(filter(_is_address, few))
        through, seen = self._node.scan(first, last, tokens.keys(), recipients)
        if not self._node.needs_second_reading:
            read_before = through
        elif read_before is None:
            through, seen = self._read_again(first, Scanned(through, seen), tokens.keys(), recipients)
            read_before = through
        ours = addresses.ours_among(db, {sighting.recipient for sighting in seen})
        seen = [s for s in seen if s.recipient in ours and s.contract in tokens and s.amount_raw != "0"]
        sightings, pending = findings.unexplained(self._inbox, name, seen)
        postponed = pending if self._patience else ()
        later = [s for s in sightings if s.tx_hash in postponed]
        found, stop = self._store([s for s in sightings if s.tx_hash not in postponed])
        through = stop[0] - 1 if stop else through
        if through >= first:
            with db.transaction():
                nodes.postpone(db, name, [s for s in later if s.block_number <= through], clock.now() + self._patience)
                if first <= (last_reread := min(through, read_before)):
                    nodes.add_scanned(db, name, first, last_reread, watched_seq)
                nodes.advance_cursors(db, name, first, through, last_reread)
        return Step(through, found, stop and stop[1])

    def settle_postponed(self, due_by: float) -> list[Transfer]:
        """Store the payments that a scan set aside because the provider had announced them as pending, once their time
        is up. Those that the provider has since reported as final need no storing."""
        if not (due := nodes.postponed(self._db, self._chain.name, due_by)):
            return []
        found, stop = self._store([*dict.fromkeys(due)], may_be_gone=True)
        with self._db.transaction():
            done = {sighting.tx_hash for sighting in due if not stop or sighting.block_number < stop[0]}
            nodes.drop_postponed(self._db, self._chain.name, done)
        if stop and not found:
            raise stop[1]
        return found

    def _read_again(
        self, first: int, once: Scanned, contracts: Collection[str], recipients: Collection[str] | None
    ) -> Scanned:
        """Read the same blocks again, from another node if there is one. A payment counts if either reading has it."""
        self._node.scan_with_another()
        through, seen = self._node.scan(first, once.through, contracts, recipients)
        earlier = [sighting for sighting in once.sightings if sighting.block_number <= through]
        return Scanned(through, seen if seen == earlier else [*(Counter(earlier) | Counter(seen)).elements()])

    def _store(
        self, sightings: Sequence[ScannedTransfer], *, may_be_gone: bool = False
    ) -> tuple[list[Transfer], tuple[int, NodeError] | None]:
        """Check each sighting against its receipt, and store it. Returns the new transfers and, if a sighting could not
        be confirmed, its block number and the reason."""
        found: list[Transfer] = []
        name, ordered = self._chain.name, sorted(sightings, key=lambda sighting: sighting.block_number)
        # The first chunk is small, so that retrying a block at which the scan is stuck costs little.
        for chunk in filter(None, itertools.chain([ordered[:_FIRST_CHUNK]], self._chunks.of(ordered[_FIRST_CHUNK:]))):
            claims = {sighting: findings.chain_claim_of(name, sighting) for sighting in chunk}
            with self._chunks.timing(len(chunk)):
                evidence = gather(self._node, [sighting.tx_hash for sighting in chunk], claims.values())
            with up_to_date(self._inbox):
                found += findings.store(self._inbox, name, chunk, evidence)
            for sighting, claim in claims.items():
                is_gone = may_be_gone and isinstance(judge(claim, evidence), Verdict)
                if not (is_gone or findings.logs_behind(sighting, evidence)):
                    return found, (sighting.block_number, _why_unsettled(sighting, evidence))
        return found, None


def _why_unsettled(sighting: ScannedTransfer, evidence: Evidence) -> NodeError:
    answer = evidence.receipts[sighting.tx_hash]
    failure = evidence.blocks[answer.block_number] if isinstance(answer, Receipt) else answer
    if isinstance(failure, NodeError):
        return failure
    return NodeError(
        f"the node shows the payment {sighting.tx_hash} in block {sighting.block_number}, but no receipt with it"
    )
