from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import DryRun, Limit, Network, Rate, Timeout, Yes, choice_option
from wsctl.cli.sheet_options import Columns, Constants, Encoding, sheet_file
from wsctl.cli.walletshield import Address, RequiredNetwork, checked_address, walletshield_api
from wsctl.errors import Unavailable, UsageError
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.manage.subscriptions import Subscriber
    from wsctl.providers.walletshield.subscriptions import Terms

group = Group("The addresses that WalletShield watches for USDT.")

EndpointId = Annotated[str, typer.Option("--endpoint", metavar="ID", help="The endpoint that gets the events.")]
NotifyDetected = Annotated[bool, typer.Option("--notify-detected", help="Also send the stage before finality.")]
Confirmations = Annotated[
    int | None,
    typer.Option(min=1, max=10000, metavar="N", help="Confirm after N more blocks, not at finality."),
]
Reference = Annotated[str | None, typer.Option(metavar="TEXT", help="Your own name for the wallet or order.")]


@group.command(
    "create",
    "wsctl walletshield subscriptions create --endpoint wh_123 --network tron-nile \\",
    "  --address TD5gsCwxykWsLN9aPrq2TAfNjByuZKYp4E --notify-detected --wait",
)
def create(
    cli: Cli,
    endpoint: EndpointId,
    network: RequiredNetwork,
    address: Address,
    notify_detected: NotifyDetected = False,
    confirmations: Confirmations = None,
    reference: Reference = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return once it covers new blocks.")] = False,
    timeout: Timeout = 120,
) -> None:
    """Watch an address. It covers nothing until it is active with a start block."""
    from wsctl.providers.walletshield.subscriptions import wanted

    terms = _terms(cli, endpoint, notify_detected, confirmations)
    try:
        request = wanted(*checked_address(network, address), reference, terms)
    except ValueError as problem:
        raise UsageError(f"{problem}.") from None
    made = _subscriber(cli).create(request, timeout if wait else None)
    start = f", from block {made.start_block}" if made.covering else ""
    cli.out.done(made, f"Subscribed {made.id} to {made.address} on {made.network} in {cli.where}{start}.")
    if not made.covering:
        message = f"It is {made.status}, and covers nothing yet. Send no funds until it has a start block."
        if wait:
            raise Unavailable(message, "See `wsctl walletshield networks`.", code="timeout")
        cli.out.warn(message)


@group.command("list", "wsctl walletshield subscriptions list --status active")
def list_(
    cli: Cli,
    subscription_id: Annotated[str | None, typer.Option("--id", metavar="ID", help="Only this one.")] = None,
    network: Network = None,
    status: Annotated[
        Literal["active", "initializing", "stopped"] | None, choice_option("Only subscriptions in this status.")
    ] = None,
    address: Annotated[
        str | None, typer.Option("--address", metavar="ADDRESS", help="Only this address. Needs --network.")
    ] = None,
    reference: Reference = None,
    endpoint: Annotated[str | None, typer.Option(metavar="ID", help="Only subscriptions of this endpoint.")] = None,
    limit: Limit = None,
) -> None:
    """List subscriptions."""
    from wsctl.providers.walletshield.records import Subscription

    if address:
        if not network:
            raise UsageError("--address needs --network.")
        network, address = checked_address(network, address)
    found = walletshield_api(cli).subscriptions(
        subscription_id=subscription_id,
        network=network and network.lower(),
        status=status,
        address=address,
        client_reference=reference,
    )
    columns = "id status network address start_block? reference? notify_detected? endpoint_id?"
    cli.out.rows(
        Subscription,
        (watch for watch in found if endpoint in (None, watch.endpoint_id)),
        columns,
        limit=limit,
    )


@group.command("stop", "wsctl walletshield subscriptions stop sub_123")
def stop(
    cli: Cli,
    subscription_id: Annotated[str, typer.Argument(metavar="ID", help="The subscription.")],
    sync: Annotated[bool, typer.Option(help="First pull its events into the inbox.")] = True,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Stop watching an address. Its queued deliveries are cancelled for good."""
    if sync and cli.profile.name is None:
        raise UsageError("Without a profile there is no inbox to sync into first.", "Use one, or pass --no-sync.")
    found = walletshield_api(cli).subscription(subscription_id)
    sentence = f"Stopped {found.id} for {found.address} on {found.network} in {cli.where}."
    if dry_run:
        cli.out.done(found, sentence, dry_run)
        return
    cli.out.confirm(f"Stop watching {found.address} on {found.network}, and cancel its queued deliveries?", yes)
    answer = _subscriber(cli).stop(found, sync)
    names = ("id", "status", "stop_block", "cancelled_deliveries", "in_flight_deliveries")
    cancelled = f" Deliveries cancelled: {answer.get('cancelled_deliveries')}."
    cli.out.done({name: answer.get(name) for name in names} | {"raw": answer}, sentence + cancelled)


@group.command("import", "wsctl walletshield subscriptions import wallets.csv --endpoint wh_123")
def import_(
    cli: Cli,
    file: Annotated[Path, typer.Argument(help="A sheet with the columns network, address and reference.")],
    endpoint: EndpointId,
    column: Columns = None,
    constant: Constants = None,
    encoding: Encoding = None,
    notify_detected: NotifyDetected = False,
    confirmations: Confirmations = None,
    rate: Rate = 100,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Watch every address in a spreadsheet.

    The whole sheet is checked before anything is sent, and a rerun creates nothing twice.
    """
    from wsctl.books.wallets import read_subscriptions
    from wsctl.manage.subscriptions import SheetRowOutcome

    subscriber, sheet = _subscriber(cli), sheet_file(cli, file, column, constant, encoding)
    rows = read_subscriptions(sheet, _terms(cli, endpoint, notify_detected, confirmations))
    plan = subscriber.plan(file, rows, endpoint)
    to_create = 0 if dry_run else sum(row.id is None for row in plan.values())
    if to_create:
        cli.out.confirm(f"Create {counted(to_create, 'subscription')}?", yes)
    try:
        with cli.out.progress("Subscribing", to_create) as advance:
            subscriber.carry_out({} if dry_run else plan, rate, advance)
    finally:
        cli.out.rows(SheetRowOutcome, plan.values(), "line outcome network address id? reference?")
    if to_create:
        cli.out.note(
            "Send no funds until each is active: `wsctl walletshield subscriptions list --status initializing`."
        )


def _terms(cli: Cli, endpoint: str, notify_detected: bool, confirmations: int | None) -> "Terms":
    from wsctl.providers.walletshield.subscriptions import Terms

    if notify_detected and confirmations:
        raise UsageError("--notify-detected works only with the finalized policy, not with --confirmations.")
    if confirmations and cli.profile.settings.options.get("credit-confirmed") != "true":
        cli.out.warn("Its deposits are creditable only with `wsctl profile set credit-confirmed=true`.")
    return Terms(endpoint, notify_detected, confirmations)


def _subscriber(cli: Cli) -> "Subscriber":
    from wsctl.manage.subscriptions import Subscriber

    return Subscriber(cli.profile, walletshield_api(cli), cli.out.warn)
