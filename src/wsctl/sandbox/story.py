"""One run of a scenario: when each of its events happens, and what its transfers have done so far."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from wsctl.providers.fixtures import EventSpec, Payload
from wsctl.sandbox.blockchain import Blockchain, TransferLog
from wsctl.sandbox.commands import Emit
from wsctl.sandbox.dispatcher import Delivery
from wsctl.sandbox.web import invalid

State = Literal["pending", "final", "reverted"]


class MinedBlock(NamedTuple):
    height: int
    hash: str


@dataclass(eq=False, slots=True)
class Story:
    command: Emit
    spec: EventSpec
    sent: dict[tuple[str, str], Delivery] = field(default_factory=dict)
    """By subscription and event id, for a provider whose reversals refer to earlier events."""
    _blocks: dict[object, MinedBlock] = field(default_factory=dict)
    _final: set[object] = field(default_factory=set)

    @property
    def is_on_chain(self) -> bool:
        return self.command.scenario != "forged"

    @property
    def is_on_record(self) -> bool:
        """Whether the provider's own records have it."""
        return self.command.scenario not in ("forged", "unannounced")

    def mine(self, transfer: object, state: State, chain: Blockchain, log: TransferLog | None) -> MinedBlock:
        """Bring the chain in line with the transfer's state. Returns the block that the transfer was mined in."""
        if (block := self._blocks.get(transfer)) is None:
            height = (log and chain.heights.get(log.tx_hash)) or chain.mine()
            block = self._blocks[transfer] = MinedBlock(height, chain.block_hash(height))
            if log and self.is_on_chain:
                chain.include(height, log)
        if state == "final":
            chain.finalize(block.height)
        elif state == "reverted":
            chain.reorganise(block.height)
        return block

    def sign(self, transfer: object, state: State) -> int:
        """1 when the transfer first becomes final, -1 when that is taken back, and otherwise 0."""
        was_final = transfer in self._final
        if state == "final":
            self._final.add(transfer)
        elif state == "reverted":
            self._final.discard(transfer)
        return (transfer in self._final) - was_final


def timeline(
    events: list[Payload], state_of: Callable[[Payload], State | None], command: Emit
) -> dict[float, list[Payload]]:
    """The events by how many sandbox seconds after the start they happen."""
    if not (command.pending_for or command.reversed_after):
        return {0: events}
    states = [*map(state_of, events)]
    if command.pending_for and ("pending" not in states or states[-1] == "pending"):
        raise invalid(f"Nothing in {command.scenario!r} goes from pending to its end. Leave out --pending-for.")
    if command.reversed_after and "reverted" not in states:
        raise invalid(f"Nothing is reversed in {command.scenario!r}. Leave out --reversed-after, or emit a reorg.")
    moments: dict[float, list[Payload]] = {}
    moment, previous = 0.0, None
    for event, state in zip(events, states, strict=True):
        if state and previous and state != previous:
            moment += command.pending_for * (previous == "pending") + command.reversed_after * (state == "reverted")
        previous = state or previous
        moments.setdefault(moment, []).append(event)
    return moments
