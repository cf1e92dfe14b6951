"""Options that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from wsctl import times
from wsctl.errors import UsageError
from wsctl.providers import PROVIDERS

SCENARIOS = (
    *("deposit", "pending-only", "final-only", "late-pending", "late-snapshot", "duplicates", "conflict", "two-in-one"),
    *("two-subscriptions", "dust", "wrong-token", "dropped", "reorg", "reversal-first", "retry-after-reorg", "remined"),
    *("sweep", "withdrawal", "failed-withdrawal", "failed-deposit", "unknown-type", "test"),
)
"""The scenario names of all providers. They are repeated here so that help and completion need not import the
providers' fixtures.
"""


def _parser(parse: Callable[[str], float]) -> Callable[[str | float], float]:
    def parser(text: str | float) -> float:
        try:
            return parse(text) if isinstance(text, str) else text
        except ValueError as problem:
            raise typer.BadParameter(str(problem)) from None

    return parser


def time_option(help: str, *names: str, ages: int = -1) -> Any:
    return typer.Option(*names, parser=_parser(lambda text: times.parse_time(text, ages)), metavar="TIME", help=help)


def duration_option(help: str, default: str | bool = False) -> Any:
    return typer.Option(parser=_parser(times.parse_duration), metavar="DURATION", help=help, show_default=default)


def choice_option(help: str, *names: str) -> Any:
    """For a Literal, in any letter case."""
    return typer.Option(*names, case_sensitive=False, help=help)


def offer(words: Callable[[], Iterable[str]]) -> Callable[[str], list[str]]:
    """Completion from words that are found without unlocking a profile or using the network."""

    def complete(incomplete: str) -> list[str]:
        return [word for word in words() if word.startswith(incomplete)]

    return complete


def offer_in_any_case(*words: str) -> Callable[[str], list[str]]:
    """Completion in any letter case. A shell drops suggestions that do not start exactly as typed, so each keeps the
    typed start, and goes on in upper case if that is in upper case.
    """

    def complete(incomplete: str) -> list[str]:
        rests = (word[len(incomplete) :] for word in words if word.startswith(incomplete.lower()))
        return [incomplete + (rest.upper() if incomplete.isupper() else rest) for rest in rests]

    return complete


def profile_names() -> list[str]:
    from wsctl.profile.home import Home

    return Home().names()


def network_names() -> list[str]:
    return [name for provider in PROVIDERS.values() for name in provider.networks]


def network_option() -> Any:
    return typer.Option(metavar="NAME", autocompletion=offer(network_names), help="A network, such as tron-nile.")


def assignments(words: list[str] | None, what: str) -> dict[str, str]:
    if any(not word.partition("=")[0] or "=" not in word for word in words or ()):
        raise UsageError(f"{what} is written NAME=VALUE.")
    return dict(word.split("=", 1) for word in words or ())


Since = Annotated[float | None, time_option("Start at this time, date or age, such as 15m, 2h or 7d.")]
Until = Annotated[float | None, time_option("End before this time, date or age.")]
Limit = Annotated[int | None, typer.Option(min=1, max=10**9, metavar="N", help="Stop after this many.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would be done, and do nothing.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the audit log.")]
Timeout = Annotated[float, duration_option("How long to wait.", "2m")]
Rate = Annotated[float, typer.Option(min=0.1, metavar="N", help="At most this many requests a minute.")]
Network = Annotated[str | None, network_option()]
KeyFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Use this key, or this keys.json, instead of the profile's keys."),
]
