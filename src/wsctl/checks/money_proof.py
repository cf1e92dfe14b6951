"""`smoke --balance-cmd`: sending a receiver what looks like money, and watching what it credits."""

import asyncio
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import product

from wsctl import clock
from wsctl.check_rows import Check
from wsctl.checks import trials
from wsctl.checks.balance import BalanceCommand
from wsctl.checks.trials import Trial
from wsctl.errors import BalanceUnknown
from wsctl.offline.replay import Outgoing, Sent, Target, send_all
from wsctl.offline.trigger import made_up, signed
from wsctl.providers.amounts import EXACT, trim
from wsctl.providers.fixtures import EventSpec

_POLL_SECONDS = 0.1
_FLOAT_DIGITS = 15
# From 2**34 on, floats are four millionths apart, and this fraction lies between two of them.
_TOO_LARGE_FOR_FLOATS = "17179869184.123457"
_NEVER_MOVES = (
    "Check that the command reads the balance of --address, and that the app knows this address, network and token "
    "(--network, --reference, --set). A slow app needs a longer --settle. The deposit is made up, so an app or a "
    "`listen` that asks a node or the provider will not credit it."
)


@dataclass
class _Play:
    """One trial, as it is played to this receiver."""

    trial: Trial
    spec: EventSpec
    webhooks: list[Outgoing]
    refused: Sent | None = None

    @property
    def amount(self) -> Decimal:
        return Decimal(self.spec.amount)

    @property
    def expected(self) -> Decimal:
        return EXACT.multiply(self.amount, self.trial.credits)


class MoneyProof:
    """`trigger_options` are those that a `trigger` command needs in order to repeat any of the trials."""

    def __init__(
        self,
        target: Target,
        spec: EventSpec,
        changes: Mapping[str, str],
        balance: BalanceCommand,
        settle: float,
        trigger_options: Sequence[str],
    ) -> None:
        self._target, self._balance, self._settle, self._trigger_options = target, balance, settle, trigger_options
        self._provider, self._fixtures = target.signer.provider, target.signer.provider.fixtures
        self._spec, self._changes = self._fixtures.real_money(spec), changes
        rounds = ([play for trial in some if (play := self._prepare(trial))] for some in trials.ROUNDS)
        self.rounds = [plays for plays in rounds if plays]
        self._before = Decimal(0)
        self._works_in_background = False
        self._credits_once = True

    def run(self, advance: Callable[[int], None]) -> Iterator[Check]:
        with asyncio.Runner() as runner:
            self._before = runner.run(self._balance.read())
            for plays in self.rounds:
                if self.rounds[0][0].refused:
                    yield from _skipped(plays, "Not checked, since the receiver did not accept a plain deposit.")
                else:
                    yield from runner.run(self._play(plays))
                advance(1)

    def _prepare(self, trial: Trial) -> _Play | None:
        """None for what this provider's events cannot express."""
        spec, fixtures, target = replace(self._spec, amount=str(trial.amount)), self._fixtures, self._target
        if trial is trials.TESTNET:
            spec.network = fixtures.testnet_beside(spec)
        if trial is trials.EXACT_AMOUNT:
            spec.amount = _awkward_amount(fixtures.token_decimals(spec))
        if not fixtures.occurs(trial.scenario, spec) or (trial is trials.TESTNET and not spec.network):
            return None
        bodies = made_up(self._provider, trial.scenario, spec, self._changes)
        return _Play(trial, spec, signed(bodies, trial.scenario, target.signer, target.path, target.url))

    async def _play(self, plays: list[_Play]) -> list[Check]:
        first = plays[0]
        if first.trial is trials.REORG and self._fixtures.reverses_final_deposits:
            # The reversal waits for the credit, or an app that ignores reversals might never have credited at all.
            stages = len(self._fixtures.deposit(first.spec))
            await self._send(first, first.webhooks[:stages])
            if not await self._wait_for(bool, self._settle):
                return [self._failure(first, f"Before the reversal, expected a change of +{first.amount}, and saw 0.")]
            first.webhooks = first.webhooks[stages:]
        for play in plays:
            await self._send(play, play.webhooks)
        change = await (self._first_change(first) if first.trial is trials.CREDITS_ONCE else self._round_change(plays))
        self._before = EXACT.add(self._before, change)
        shares = _shares(plays, change)
        rows = [*map(self._judge, plays, shares)] if shares else self._unexplained(plays, change)
        if first.trial is trials.CREDITS_ONCE:
            self._credits_once = rows[0].status == "pass"
        return rows

    async def _send(self, play: _Play, webhooks: list[Outgoing]) -> None:
        """Like the provider, it sends again what was not acknowledged, unless the answer rules that out."""
        url, timeout, copies = self._target.url, self._target.timeout, play.trial.copies
        webhooks = webhooks * copies
        results = await send_all(url, webhooks, copies, timeout)
        for place, result in enumerate(results):
            if not result.acknowledged and self._provider.scheme.retries(result.http_status):
                await asyncio.sleep(_POLL_SECONDS)
                [results[place]] = await send_all(url, [webhooks[place]], 1, timeout)
        acknowledged = {result.source for result in results if result.acknowledged}
        play.refused = play.refused or next((r for r in results if r.source not in acknowledged), None)

    async def _first_change(self, play: _Play) -> Decimal:
        settled = asyncio.create_task(asyncio.sleep(self._settle))
        at_once = await self._change()
        await settled
        if not (change := await self._change()) and not play.refused:
            problem = f"The balance command still printed {_plain(self._before)}, {self._settle:g} s after the receiver"
            raise BalanceUnknown(f"{problem} had acknowledged a deposit of {play.amount}.", _NEVER_MOVES)
        self._works_in_background = at_once != change
        return change

    async def _round_change(self, plays: list[_Play]) -> Decimal:
        """How much the balance has changed after a round of trials.

        A wrong credit may come late, so this waits the whole --settle time even if the balance looks right. An app that
        works in the background is also sent one last deposit, the only one with an odd amount: once the change is odd,
        the app has worked through its queue.
        """
        needs_marker = self._works_in_background and self._credits_once and plays[0].trial is not trials.EXACT_AMOUNT
        if not (needs_marker and (marker := self._prepare(trials.END_MARKER))):
            await asyncio.sleep(self._settle)
            return await self._change()
        await self._send(marker, marker.webhooks)
        await asyncio.sleep(self._settle)
        patience = self._settle * sum(len(play.webhooks) * play.trial.copies for play in plays)
        if not _is_odd(change := await self._wait_for(_is_odd, patience)):
            problem = (
                f"The app has stopped crediting: a plain deposit did not show within {patience + self._settle:g} s."
            )
            raise BalanceUnknown(problem, "Look at its log. A slow app needs a longer --settle.")
        self._before = EXACT.add(self._before, marker.amount)
        return EXACT.subtract(change, marker.amount)

    async def _wait_for(self, is_enough: Callable[[Decimal], bool], seconds: float) -> Decimal:
        deadline = clock.monotonic() + seconds
        while not is_enough(change := await self._change()) and clock.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        return change

    async def _change(self) -> Decimal:
        return EXACT.subtract(await self._balance.read(), self._before)

    def _judge(self, play: _Play, seen: Decimal) -> Check:
        name, refused = play.trial.name, play.refused
        outcome = f"Expected a change of {_signed(play.expected)}, and saw {_signed(seen)}."
        if not seen and not refused and play.amount > 10**9:
            detail = (
                f"Not checked: the app did not credit a deposit of {play.amount}. A smaller one would not show floats."
            )
            return Check(name, "warn", f"{detail} If your app has a limit, lift it for the test.", self._trigger(play))
        if refused:
            outcome += f" The receiver did not acknowledge {refused.type}: {refused.detail}."
        if seen != play.expected:
            return self._failure(play, outcome)
        if not refused:
            return Check(name, "pass", f"The balance changed by {_signed(seen)}.")
        has_crashed = refused.http_status is None or refused.http_status >= 500
        detail = f"{_sent(play)} {outcome} Acknowledge every authentic event, also one that you do not credit."
        return Check(name, "fail" if has_crashed else "warn", detail, self._trigger(play))

    def _failure(self, play: _Play, outcome: str) -> Check:
        advice = play.trial.advice.format(**self._fixtures.vocabulary._asdict())
        if play.trial.credits and not self._credits_once:
            advice = f"Fix `{trials.CREDITS_ONCE.name}` first, since it may be the cause. {advice}"
        if self._works_in_background or play.trial in trials.WITH_A_REVERSAL:
            advice += f" If your app takes over {self._settle:g} s for any of this, raise --settle."
        return Check(play.trial.name, "fail", f"{_sent(play)} {outcome} {advice}", self._trigger(play))

    def _unexplained(self, plays: list[_Play], change: Decimal) -> list[Check]:
        if not self._credits_once:
            return _skipped(plays, f"It cannot be judged until `{trials.CREDITS_ONCE.name}` passes.")
        names, expected = ", ".join(play.trial.name for play in plays), sum(play.expected for play in plays)
        detail = (
            f"The rows {names} were sent together. Expected a change of {_signed(Decimal(expected))}, and saw "
            f"{_signed(change)}, which is no sum of their amounts. Does something else pay this address, or does the "
            "app need a longer --settle?"
        )
        return [Check(play.trial.name, "fail", detail, self._trigger(play)) for play in plays]

    def _trigger(self, play: _Play) -> str:
        words = ["wsctl", "trigger", play.trial.scenario, "--amount", play.spec.amount]
        if play.spec.network:
            words += ["--network", play.spec.network]
        if (copies := play.trial.copies) > 1:
            words += ["--repeat", str(copies), "--concurrency", str(copies)]
        return shlex.join([*words, *self._trigger_options])


def _shares(plays: list[_Play], change: Decimal) -> list[Decimal] | None:
    """What each trial has added to the change, or None if their amounts cannot add up to it."""
    if plays[0].trial is trials.EXACT_AMOUNT:
        return [change]
    # An app that sums floats is slightly off. Round that away, so that only the trial `exact amount` fails for it.
    if abs(EXACT.subtract(change, whole := change.to_integral_value())) < Decimal("0.0001"):
        change = whole
    if len(plays) == 1:
        return [change]
    possible = product(*([play.amount * multiple for multiple in trials.MULTIPLES] for play in plays))
    return next((list(shares) for shares in possible if sum(shares) == change), None)


def _skipped(plays: list[_Play], reason: str) -> list[Check]:
    return [Check(play.trial.name, "skip", reason) for play in plays]


def _is_odd(change: Decimal) -> bool:
    return round(change) % 2 == 1


def _awkward_amount(decimals: int) -> str:
    """An amount that uses every decimal place, and has more digits than a float keeps."""
    if decimals > _FLOAT_DIGITS:
        return f"7.{('123456789' * 9)[: decimals - 1]}1"
    return _TOO_LARGE_FOR_FLOATS[: 12 + decimals].ljust(12 + decimals, "1")


def _sent(play: _Play) -> str:
    return f"Sent {play.trial.sent} (amount {play.spec.amount})."


def _plain(number: Decimal) -> str:
    return trim(f"{number:f}")


def _signed(number: Decimal) -> str:
    return f"{'+' * (number > 0)}{_plain(number)}" if number else "0"
