from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from msgspec import Struct

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import Network, choice_option
from wsctl.errors import UsageError
from wsctl.times import parse_duration

if TYPE_CHECKING:
    from wsctl.sandbox.remote import Remote

group = Group("Stand-ins for the three providers on this machine, for trying things out and for CI.")

DEFAULT_PORT = 8990
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
Url = Annotated[str, typer.Option("--url", envvar="WSCTL_SANDBOX_URL", metavar="URL", help="Where the sandbox runs.")]


class Total(Struct):
    network: str | None
    asset: str
    amount: str | None
    amount_raw: str | None
    count: int


@group.command("serve", "wsctl sandbox serve --speed 60 --env-file sandbox.env")
def serve(
    cli: Cli,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = DEFAULT_PORT,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to bind.")] = "127.0.0.1",
    speed: Annotated[float, typer.Option(metavar="N", help="Run retries and expiry N times as fast.")] = 1,
    rate_limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="Requests a sandbox minute, per provider. 0 is no limit.")
    ] = 120,
    allow_remote_delivery: Annotated[
        bool, typer.Option("--allow-remote-delivery", help="Send webhooks beyond loopback.")
    ] = False,
    pqpa_callback: Annotated[str | None, typer.Option(metavar="URL", help="Where PQPA posts.")] = None,
    auth_recipe: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check WaaS requests by this recipe.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Repeat the same ids and amounts.")] = None,
    env_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Once ready, write shell exports for --provider here.")
    ] = None,
) -> None:
    """Run the stand-in providers until interrupted. Their chains have nodes at /nodes/CHAIN."""
    import asyncio

    from wsctl.files import read_text
    from wsctl.receiver.server import run, until_signalled
    from wsctl.sandbox.accounts import WAAS_RECIPE
    from wsctl.sandbox.environment import environment, write_env_file
    from wsctl.sandbox.server import running
    from wsctl.sandbox.settings import Settings
    from wsctl.urls import is_loopback_host

    recipe = read_text(auth_recipe) if auth_recipe else WAAS_RECIPE
    settings = Settings(speed, rate_limit, allow_remote_delivery, pqpa_callback, recipe, seed)
    if not host:
        raise UsageError("--host is empty.", "Name the address to bind, or leave the option out.")
    if not is_loopback_host(host):
        cli.out.warn(f"Whoever can reach {host} can steer this sandbox: its control API has no password.")

    async def main() -> int:
        signalled = asyncio.create_task(until_signalled())  # before anyone is told that it is ready
        async with running(settings, host, port) as url:
            values = write_env_file(env_file, url, recipe) if env_file else environment(url, recipe, auth_recipe)
            cli.out.record({"url": url, **values})
            return await signalled

    raise typer.Exit(run(main()))


@group.command(
    "emit",
    "wsctl sandbox emit deposit --provider waas --amount 12.5",
    "wsctl sandbox emit wallet.activity.confirmed --provider walletshield --count 4000 --dead",
)
def emit(
    cli: Cli,
    scenario: Annotated[
        str,
        typer.Argument(
            help="deposit, reorg, reversal-first, duplicates, forged, unannounced, withdrawal, failed-withdrawal, "
            "unknown-type, test, or one of the provider's event types."
        ),
    ],
    url: Url = DEFAULT_URL,
    count: Annotated[int, typer.Option(min=1, max=1_000_000, metavar="N", help="How many stories.")] = 1,
    amount: Annotated[str | None, typer.Option(metavar="X", help="Such as 12.5 (default: varied).")] = None,
    network: Network = None,
    address: Annotated[str | None, typer.Option(metavar="A", help="The wallet.")] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="R", help="A customer, an order or a subscription's reference.")
    ] = None,
    no_deliver: Annotated[
        bool, typer.Option("--no-deliver", help="Put it in the provider's records, and send no webhook.")
    ] = False,
    dead: Annotated[bool, typer.Option("--dead", help="Create the deliveries already dead.")] = False,
) -> None:
    """Make something happen at the --provider."""
    story = {"amount": amount, "network": network, "address": address, "reference": reference}
    outcome = _remote(url).emit(
        cli.required_provider.name, scenario, count=count, deliver=not no_deliver, dead=dead, **story
    )
    cli.out.record(outcome, omit=["event_ids"])
    if not outcome["deliveries"] and not no_deliver and outcome["scenario"] != "unannounced":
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
    count: Annotated[int, typer.Option(min=1, metavar="N", help="How many requests it strikes.")] = 1,
    skip: Annotated[int, typer.Option(min=0, metavar="N", help="Let N matching requests pass first.")] = 0,
    match: Annotated[str, typer.Option(metavar="TEXT", help="The start of 'METHOD /path'.")] = "",
    network: Network = None,
) -> None:
    """Make something go wrong at the --provider."""
    cli.out.record(
        _remote(url).fault(cli.required_provider.name, kind, count=count, skip=skip, match=match, network=network)
    )


@group.command("advance", "wsctl sandbox advance 25h")
def advance(
    cli: Cli, duration: Annotated[str, typer.Argument(help="Such as 90s, 15m or 2h.")], url: Url = DEFAULT_URL
) -> None:
    """Move the sandbox's clock forward."""
    try:
        seconds = parse_duration(duration)
    except ValueError as problem:
        raise UsageError(f"{problem}.") from None
    cli.out.record(_remote(url).advance(seconds))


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
    cli.out.record(_remote(url).set_pqpa_callback(callback, event))


@group.command("totals", "wsctl sandbox totals --provider walletshield")
def totals(cli: Cli, url: Url = DEFAULT_URL) -> None:
    """Sum the --provider's final deposits, to compare your books with."""
    rows = (Total(**row) for row in _remote(url).totals(cli.required_provider.name))
    cli.out.rows(Total, rows, "network asset amount amount_raw count", empty="No final deposits yet.")


def _remote(url: str) -> "Remote":
    from wsctl.sandbox.remote import Remote

    return Remote(url)
