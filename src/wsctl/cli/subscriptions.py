import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from msgspec import Struct
from msgspec.structs import replace

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import DryRun, Limit, Network, Rate, Timeout, Yes, choice_option
from wsctl.cli.walletshield import Address, RequiredNetwork, checked_address, walletshield_api
from wsctl.errors import ProviderError, Unavailable, UsageError
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.providers.walletshield.records import Subscription
    from wsctl.providers.walletshield.subscriptions import LiveSubscriptions, SubscriptionRequest, Terms

group = Group("The addresses that WalletShield watches for USDT.")

EndpointId = Annotated[str, typer.Option("--endpoint", metavar="ID", help="The endpoint that gets the events.")]
NotifyDetected = Annotated[bool, typer.Option("--notify-detected", help="Also send the stage before finality.")]
Confirmations = Annotated[
    int | None,
    typer.Option(min=1, max=10000, metavar="N", help="Confirm after N more blocks, not at finality."),
]
Reference = Annotated[str | None, typer.Option(metavar="TEXT", help="Your own name for the wallet or order.")]


class Imported(Struct):
    line: int
    outcome: str
    id: str | None
    network: str
    address: str
    reference: str | None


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
    from wsctl.inbox.subscriptions import learn
    from wsctl.operations.pacing import polling
    from wsctl.providers.walletshield.subscriptions import LiveSubscriptions, wanted

    try:
        want = wanted(
            *checked_address(network, address), reference, _terms(cli, endpoint, notify_detected, confirmations)
        )
    except ValueError as problem:
        raise UsageError(f"{problem}.") from None
    api = walletshield_api(cli)
    _warn_if_watched(cli, LiveSubscriptions(api.subscriptions(network=want.network, address=want.address)), want)
    watch = _subscribe(cli, want)
    for _ in polling(timeout) if wait and not watch.covering else ():
        if (watch := api.subscription(watch.id)).covering or watch.status == "stopped":
            learn(cli.profile, [watch.as_watch()])  # now with its first block
            break
    cli.out.record(watch)
    if not watch.covering:
        message = f"It is {watch.status}, and covers nothing yet. Send no funds until it has a start block."
        if wait:
            raise Unavailable(message, "See `wsctl walletshield networks`.", code="timeout")
        cli.out.warn(message)


@group.command("list", "wsctl walletshield subscriptions list --status active")
def list_(
    cli: Cli,
    subscription_id: Annotated[str | None, typer.Option("--id", metavar="ID", help="Only this one.")] = None,
    network: Network = None,
    status: Annotated[Literal["active", "initializing", "stopped"] | None, choice_option("Only those so.")] = None,
    address: Annotated[str | None, typer.Option("--address", metavar="ADDRESS", help="Needs --network.")] = None,
    reference: Reference = None,
    endpoint: Annotated[str | None, typer.Option(metavar="ID", help="Only those of this endpoint.")] = None,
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
    from wsctl.inbox import subscriptions
    from wsctl.operations import sync as syncing

    api = walletshield_api(cli)
    if sync and cli.profile.name is None:
        raise UsageError("Without a profile there is no inbox to sync into first.", "Use one, or pass --no-sync.")
    watch = api.subscription(subscription_id)
    if dry_run:
        cli.out.record(watch)
        return
    cli.out.confirm(f"Stop watching {watch.address} on {watch.network}, and cancel its queued deliveries?", yes)
    if sync:
        cli.out.note(f"Synced first: {counted(syncing.sync(cli.profile, api).new, 'new event')}.")
    answer = api.stop(subscription_id)
    if sync:  # what came between the two was still watched, and must not be held
        syncing.sync(cli.profile, api)
    subscriptions.learn(
        cli.profile, [replace(watch, status="stopped", raw={"stop_block": answer.get("stop_block")}).as_watch()]
    )
    subscriptions.mark_drained(cli.profile, [subscription_id])
    names = ("id", "status", "stop_block", "cancelled_deliveries", "in_flight_deliveries")
    cli.out.record({name: answer.get(name) for name in names} | {"raw": answer})


@group.command("import", "wsctl walletshield subscriptions import wallets.csv --endpoint wh_123")
def import_(
    cli: Cli,
    file: Annotated[Path, typer.Argument(help="A CSV with the columns network, address and reference.")],
    endpoint: EndpointId,
    notify_detected: NotifyDetected = False,
    confirmations: Confirmations = None,
    rate: Rate = 100,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Watch every address in a spreadsheet.

    The whole sheet is checked before anything is sent, and a rerun creates nothing twice.
    """
    from wsctl.operations.pacing import Pace
    from wsctl.operations.writes import abandon
    from wsctl.providers.walletshield.subscriptions import LiveSubscriptions, read_subscriptions
    from wsctl.sheets import refuse_rows

    lines = read_subscriptions(file, _terms(cli, endpoint, notify_detected, confirmations))
    api = walletshield_api(cli)
    api.endpoint(endpoint)
    watched = LiveSubscriptions(api.subscriptions())
    refuse_rows(file, watched.obstacles(lines, [state.network for state in api.networks()]), "Nothing was sent.")
    rows = {}
    for want, line in lines.items():
        _warn_if_watched(cli, watched, want)
        if (old := watched.here(want)) and not dry_run:
            abandon(cli.profile, want.body())  # an interrupted run did create it
        rows[want] = Imported(
            line, "exists" if old else "planned", old.id if old else None, want.network, want.address, want.reference
        )
    todo = [want for want, row in rows.items() if row.id is None]
    if todo and not dry_run:
        cli.out.confirm(f"Create {counted(len(todo), 'subscription')}?", yes)
    pace = Pace(rate)
    try:
        with cli.out.progress("Subscribing", len(todo)) as advance:
            for want in () if dry_run else todo:
                pace.wait()
                rows[want].id, rows[want].outcome = _subscribe(cli, want).id, "created"
                advance(1)
    finally:
        cli.out.rows(Imported, rows.values(), "line outcome network address id? reference?")
    if todo and not dry_run:
        cli.out.note(
            "Each covers nothing until it is active: `wsctl walletshield subscriptions list --status initializing`."
        )


def _terms(cli: Cli, endpoint: str, notify_detected: bool, confirmations: int | None) -> "Terms":
    from wsctl.providers.walletshield.subscriptions import Terms

    if notify_detected and confirmations:
        raise UsageError("--notify-detected works only with the finalized policy, not with --confirmations.")
    if confirmations and cli.profile.settings.options.get("credit-confirmed") != "true":
        cli.out.warn("Its deposits are creditable only with `wsctl profile set credit-confirmed=true`.")
    return Terms(endpoint, notify_detected, confirmations)


def _warn_if_watched(cli: Cli, watched: "LiveSubscriptions", want: "SubscriptionRequest") -> None:
    for other in watched.elsewhere(want):
        cli.out.warn(f"The endpoint {other.endpoint_id} watches {want.address} too: each deposit will be sent to both.")


def _subscribe(cli: Cli, want: "SubscriptionRequest") -> "Subscription":
    from wsctl.inbox.subscriptions import learn
    from wsctl.operations.writes import write

    api, body, terms = walletshield_api(cli), want.body(), want.terms
    words = ["--endpoint", terms.endpoint_id, "--network", want.network, "--address", want.address]
    words += ["--reference", want.reference] if want.reference else []
    words += ["--confirmations", str(terms.confirmations)] if terms.confirmations else []
    command = "walletshield subscriptions create " + shlex.join(words + ["--notify-detected"] * terms.notify_detected)
    watch = write(cli.profile, api, command, body, lambda key: api.subscribe(body, key), sets_state=True)
    learn(cli.profile, [watch.as_watch()])
    if watch.notify_detected != terms.notify_detected:
        message = f"WalletShield made {watch.id} with notify_detected={watch.notify_detected}, which was not asked."
        raise ProviderError(message, "Stop it, and create it again.", code="subscription_differs")
    return watch
