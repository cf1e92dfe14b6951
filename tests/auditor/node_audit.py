"""What wsctl promises whatever its nodes do: no payment is missed in silence, and no true deposit is contradicted."""

import re
from collections import defaultdict
from math import inf

from tests.auditor.chain import CHAIN
from wsctl.inbox.repository import transfers


class NodeAudit:
    def __init__(self, world):
        self._world, self._found, self._checked_at = world, defaultdict(set), {}

    def note_restore(self, account):
        self._found.pop(account, None)

    def check(self, account):
        """After every step, since a later one may prune a transfer or replace its verdict."""
        rows = account.db.query("SELECT seq, id, chain_ref, checked_at FROM transfers")
        self._found[account].update(name for row in rows for name in row[1:3])
        since, self._checked_at[account] = self._checked_at.get(account, 0), self._world.clock.now
        if checked := [seq for seq, *_, checked_at in rows if (checked_at or 0) >= since]:
            for transfer in transfers.with_seqs(account.db, checked):
                for verdict in transfer.verdicts:
                    is_wrong = verdict.status == "contradicted" and self._is_true(verdict.claim)
                    assert not is_wrong, f"a true deposit was contradicted: {verdict.detail}"

    def check_nothing_is_missed(self, account, is_healthy=False):
        """Once a scan has been tried, each final payment is on record, or in a block that a failed check names."""
        self.check(account)
        doubted, final_block = [], self._world.chain.final
        if not is_healthy:
            doubted = [blocks for check in account.failed_checks() for blocks in _blocks_named_by(check)]
            final_block = account.node_state.final_block  # a node that stands still fails a check of its own, in time
        awaiting_webhook = account.db.column("SELECT tx_hash FROM postponed_logs")
        for payment in self._world.payments:
            is_ours = payment.contract and payment.customer and payment.address in account.addresses
            if is_ours and payment.block and account.first_block <= payment.block.number <= final_block:
                is_found = payment.ref in self._found[account] or payment.tx in awaiting_webhook
                is_doubted = any(first <= payment.block.number <= last for first, last in doubted)
                assert is_found or is_doubted, f"missed in silence: {payment.ref} in block {payment.block.number}"

    def _is_true(self, claim):
        return any(
            (p.tx, p.contract, p.address, p.raw) == (claim.tx_hash, claim.contract, claim.address, claim.amount_raw)
            and claim.block_number in (None, p.block.number)
            and claim.block_hash in (None, p.block.hash)
            for p in self._world.payments
            if p.block
        )


def _blocks_named_by(check):
    """Read from its words, as a person would."""
    text = " ".join([check.detail, *check.items])
    for first, last in re.findall(rf"{CHAIN} (\d+) to (\d+)", text):
        yield int(first), int(last)
    for first in re.findall(r"blocks from (\d+) on", text):
        yield int(first), inf
