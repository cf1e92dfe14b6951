import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from msgspec import Struct

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import SCENARIOS, Network, choice_option, duration_option
from wsctl.errors import UsageError
from wsctl.times import parse_duration
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.sandbox.remote import Remote

group = Group("Stand-ins for the three providers on this machine, for trying things out and for CI.")

DEFAULT_PORT = 8990
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
Url = Annotated[
    str,
    typer.Option(
        "--url",
        envvar="WSCTL_SANDBOX_URL",
        metavar="URL",
        help="Where the sandbox runs, unless WSCTL_SANDBOX_URL says.",
    ),
]
Speed = Annotated[float, typer.Option(metavar="N", help="Run the sandbox's clock N times as fast.")]
RateLimit = Annotated[
    int, typer.Option(min=0, metavar="N", help="Requests a sandbox minute, per provider. 0 is no limit.")
]
MaxSubscriptions = Annotated[
    int, typer.Option(min=0, metavar="N", help="WalletShield's quota of subscriptions. 0 is no limit.")
]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Repeat the same ids and amounts.")]


class Total(Struct):
    network: str | None
    asset: str
    amount: str | None
    amount_raw: str | None
    count: int


@group.command(
    "run",
    "wsctl sandbox run --provider pqpa -- ./test-receiver.sh",
    "wsctl sandbox run -- bash",
    context_settings={"allow_interspersed_args": False},  # what follows the command's name is the command's own
)
def run_(
    cli: Cli,
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="A program and its arguments.")],
    speed: Speed = 1,
    rate_limit: RateLimit = 0,
    max_subscriptions: MaxSubscriptions = 100,
    seed: Seed = None,
) -> None:
    """Run a command against a sandbox of its own, and exit with its status.

    It gets a throwaway home with a ready profile for each provider. That of --provider (default: walletshield) is
    active. Your real profiles are not touched.
    """
    from tempfile import TemporaryDirectory

    from wsctl.processes import run_command
    from wsctl.providers import PROVIDERS
    from wsctl.sandbox.server import background
    from wsctl.sandbox.workspace import ready_home

    settings = {"speed": speed, "rate_limit": rate_limit, "max_subscriptions": max_subscriptions, "seed": seed}
    with (
        TemporaryDirectory(prefix="wsctl-sandbox-", ignore_cleanup_errors=True) as folder,
        background(**settings) as url,
    ):
        status = run_command(command, ready_home(Path(folder), url, cli.named_provider or PROVIDERS["walletshield"]))
    raise typer.Exit(status)


@group.command("serve", "wsctl sandbox serve --speed 60 --env-file sandbox.env")
def serve(
    cli: Cli,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = DEFAULT_PORT,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to bind.")] = "127.0.0.1",
    speed: Speed = 1,
    rate_limit: RateLimit = 120,
    max_subscriptions: MaxSubscriptions = 100,
    allow_remote_delivery: Annotated[
        bool, typer.Option("--allow-remote-delivery", help="Send webhooks beyond loopback.")
    ] = False,
    pqpa_callback: Annotated[str | None, typer.Option(metavar="URL", help="Where PQPA posts.")] = None,
    auth_recipe: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check WaaS requests by this recipe.")
    ] = None,
    seed: Seed = None,
    env_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Once ready, write shell exports for --provider here.")
    ] = None,
) -> None:
    """Run the stand-in providers until interrupted. Their chains have nodes at /nodes/CHAIN."""
    import asyncio

    from wsctl.files import read_text
    from wsctl.receiver.server import run, until_signalled
    from wsctl.sandbox.environment import environment, write_env_file
    from wsctl.sandbox.server import running
    from wsctl.sandbox.settings import WAAS_RECIPE, SandboxOptions
    from wsctl.urls import is_loopback_host

    recipe = read_text(auth_recipe) if auth_recipe else WAAS_RECIPE
    settings = SandboxOptions(speed, rate_limit, max_subscriptions, allow_remote_delivery, pqpa_callback, recipe, seed)
    if not host:
        raise UsageError("--host is empty.", "Name the address to bind, or leave the option out.")
    if not is_loopback_host(host):
        cli.out.warn(f"Whoever can reach {host} can steer this sandbox: its control API has no password.")

    async def main() -> int:
        signalled = asyncio.create_task(until_signalled())  # before anyone is told that it is ready
        async with running(settings, host, port) as url:
            values = write_env_file(env_file, url, settings) if env_file else environment(url, settings, auth_recipe)
            cli.out.record({"url": url, **values})
            return await signalled

    raise typer.Exit(run(main()))


@group.command(
    "emit",
    "wsctl sandbox emit deposit --provider waas --amount 12.5",
    "wsctl sandbox emit reorg --provider waas --pending-for 10m --reversed-after 1d",
    "wsctl sandbox emit wallet.activity.confirmed --provider walletshield --count 4000 --dead",
)
def emit(
    cli: Cli,
    scenario: Annotated[
        str,
        typer.Argument(help=f"{', '.join(SCENARIOS)}, forged, unannounced, or one of the provider's event types."),
    ],
    url: Url = DEFAULT_URL,
    count: Annotated[int, typer.Option(min=1, max=1_000_000, metavar="N", help="How many times.")] = 1,
    amount: Annotated[str | None, typer.Option(metavar="DECIMAL", help="Such as 12.5 (default: varied).")] = None,
    network: Network = None,
    address: Annotated[str | None, typer.Option(metavar="ADDRESS", help="The wallet.")] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A customer, an order or a subscription's reference.")
    ] = None,
    no_deliver: Annotated[
        bool, typer.Option("--no-deliver", help="Put it in the provider's records, and send no webhook.")
    ] = False,
    dead: Annotated[bool, typer.Option("--dead", help="Create the deliveries already dead.")] = False,
    pending_for: Annotated[float, duration_option("Stay pending this long, by the sandbox's clock.")] = 0,
    reversed_after: Annotated[float, duration_option("In a reorg, stay final this long before the reversal.")] = 0,
) -> None:
    """Make something happen at the --provider."""
    story = {"amount": amount, "network": network, "address": address, "reference": reference}
    timing = {"pending_for": pending_for, "reversed_after": reversed_after}
    outcome = _remote(url).emit(
        _provider(cli), scenario, count=count, deliver=not no_deliver, dead=dead, **story, **timing
    )
    later = f", and {counted(outcome['scheduled'], 'event')} to follow" if outcome["scheduled"] else ""
    webhooks = counted(outcome["deliveries"], "webhook")
    cli.out.done(outcome, f"Emitted {count} × {scenario} at the sandbox's {outcome['provider']}: {webhooks}{later}.")
    if not (outcome["deliveries"] or outcome["scheduled"] or no_deliver) and outcome["scenario"] != "unannounced":
        cli.out.warn("No active endpoint or subscription takes these events, so no webhook is sent.")
    if outcome["held"]:
        cli.out.warn("Some deliveries wait for an endpoint to be resumed, or for a PQPA callback URL.")


@group.command(
    "fault",
    "wsctl sandbox fault lost-answer --provider waas --match 'POST /v1/webhooks'",
    "wsctl sandbox fault clear --provider waas",
)
def fault(
    cli: Cli,
    kind: Annotated[
        str,
        typer.Argument(
            help="429, 500, 503, lost-answer, hang, cdn-403 or clear. WalletShield also has expired-cursor, "
            "gap, stalled, incomplete-coverage and network-down."
        ),
    ],
    url: Url = DEFAULT_URL,
    count: Annotated[int, typer.Option(min=1, metavar="N", help="How many requests fail.")] = 1,
    skip: Annotated[int, typer.Option(min=0, metavar="N", help="Let N matching requests pass first.")] = 0,
    match: Annotated[str, typer.Option(metavar="TEXT", help="The start of 'METHOD /path'.")] = "",
    network: Network = None,
) -> None:
    """Make something go wrong at the --provider."""
    outcome = _remote(url).fault(_provider(cli), kind, count=count, skip=skip, match=match, network=network)
    change = "Cleared the faults" if outcome["fault"] == "clear" else f"Set the fault {outcome['fault']}"
    cli.out.done(outcome, f"{change} at the sandbox's {outcome['provider']}.")


@group.command("advance", "wsctl sandbox advance 25h")
def advance(
    cli: Cli, duration: Annotated[str, typer.Argument(help="Such as 90s, 15m or 2h.")], url: Url = DEFAULT_URL
) -> None:
    """Move the sandbox's clock forward."""
    try:
        seconds = parse_duration(duration)
    except ValueError as problem:
        raise UsageError(f"{problem}.") from None
    cli.out.done(_remote(url).advance(seconds), f"Moved the sandbox's clock forward by {duration}.")


@group.command("pqpa-callback", "wsctl sandbox pqpa-callback http://127.0.0.1:8080/pqpa/webhook")
def pqpa_callback(
    cli: Cli,
    callback: Annotated[str, typer.Argument(help="The URL that PQPA posts to.")],
    url: Url = DEFAULT_URL,
    event: Annotated[
        Literal["recharge", "withdraw", "collect", "chain_event"] | None,
        choice_option("For this kind of event only."),
    ] = None,
) -> None:
    """Set PQPA's callback URL, as its console would."""
    cli.out.done(_remote(url).set_pqpa_callback(callback, event), f"Set the sandbox's PQPA callback to {callback}.")


@group.command("totals", "wsctl sandbox totals --provider walletshield")
def totals(cli: Cli, url: Url = DEFAULT_URL) -> None:
    """Sum the --provider's final deposits, to compare your books with."""
    rows = (Total(**row) for row in _remote(url).totals(_provider(cli)))
    cli.out.rows(Total, rows, "network asset amount amount_raw count", empty="No final deposits yet.")


def _remote(url: str) -> "Remote":
    from wsctl.sandbox.remote import Remote

    return Remote(url)


def _provider(cli: Cli) -> str:
    """Under `sandbox run`, the one that it was started for is the default."""
    chosen = os.environ.get("SANDBOX_PROVIDER")
    return chosen if chosen and not cli.named_provider else cli.required_provider.name
