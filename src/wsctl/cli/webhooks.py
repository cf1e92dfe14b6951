from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from wsctl.cli.context import Cli
from wsctl.cli.deliveries import deliveries_api
from wsctl.cli.group import Group
from wsctl.cli.options import DryRun, Limit, Network, Timeout, Yes, choice_option, duration_option
from wsctl.errors import CheckFailed, Unavailable, UsageError

if TYPE_CHECKING:
    from wsctl.providers.capabilities import EndpointsApi
    from wsctl.providers.records import Endpoint

group = Group("Register and manage the URLs that a provider posts to.")

EndpointId = Annotated[str, typer.Argument(metavar="ID", help="The endpoint.")]
Description = Annotated[str | None, typer.Option(metavar="TEXT", help="A note for yourself.")]
Events = Annotated[
    list[str] | None,
    typer.Option("--event", "--events", metavar="TYPE", help="WaaS: send only these types. `all` sends every one."),
]


@group.command("register", "wsctl webhooks register --url https://pay.example.com/walletshield/webhook")
def register(
    cli: Cli,
    url: Annotated[str, typer.Option("--url", metavar="URL", help="Where the provider is to post.")],
    description: Description = None,
    events: Events = None,
    send_again: Annotated[
        bool, typer.Option("--send-again", help="WaaS: try again, once you are sure that an unanswered attempt failed.")
    ] = False,
) -> None:
    """Register a URL, and store the key that verifies its webhooks.

    If the URL is active already, this returns that endpoint.
    """
    from wsctl.manage.register import register

    types = _event_types(cli, events)
    endpoint, created = register(cli.profile, _api(cli), url, description, types, send_again)
    _report(cli, endpoint, "Registered" if created else "Already registered:")
    if not created and (description not in (None, endpoint.description) or types not in (None, endpoint.events)):
        cli.out.warn(f"It has other settings. Change them with `wsctl webhooks update {endpoint.id}`.")
    key_id = _api(cli).signing_key_id(endpoint)
    if key_id and key_id not in cli.profile.keys.webhook_keys():
        rotate = cli.profile.command(f"webhooks rotate-secret {endpoint.id}")
        cli.out.warn(f"Its key {key_id} is not in this profile. Import it, or get a new one with `{rotate}`.")


@group.command("list", "wsctl webhooks list")
def list_(cli: Cli, limit: Limit = None) -> None:
    """List the endpoints."""
    from wsctl.providers.records import Endpoint

    columns = "id status url events? description? created_at?"
    cli.out.rows(
        Endpoint,
        _api(cli).endpoints(),
        columns,
        limit=limit,
        empty="No endpoints: see `wsctl webhooks register`.",
    )


@group.command("update", "wsctl webhooks update wh_123 --url https://new.example.com/hook")
def update(
    cli: Cli,
    endpoint_id: EndpointId,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="The new URL.")] = None,
    description: Description = None,
    events: Events = None,
) -> None:
    """Change an endpoint. Whether it is active or paused stays the same."""
    from wsctl.manage import endpoints
    from wsctl.urls import check_url

    fields: dict[str, Any] = {"url": url, "description": description, "events": _event_types(cli, events)}
    if not (changes := {name: value for name, value in fields.items() if value is not None}):
        raise UsageError("Nothing to change.", "Pass --url, --description or --event.")
    if url is not None:
        check_url(url, "--url")
        if _api(cli).pauses_to_change_url:
            cli.profile.require_storage("the endpoint's status while its URL changes")
    _report(cli, endpoints.update(cli.profile, _api(cli), endpoint_id, changes), "Updated")


@group.command("pause", "wsctl webhooks pause wh_123")
def pause(cli: Cli, endpoint_id: EndpointId) -> None:
    """Stop deliveries to an endpoint. Providers have no way to delete one."""
    _report(cli, _set_status(cli, endpoint_id, "paused"), "Paused")
    cli.out.warn(cli.provider.pause_warning)


@group.command("resume", "wsctl webhooks resume wh_123")
def resume(cli: Cli, endpoint_id: EndpointId) -> None:
    """Start deliveries to a paused endpoint again."""
    _report(cli, _set_status(cli, endpoint_id, "active"), "Resumed")


@group.command("test", "wsctl webhooks test wh_123 --network tron-nile --wait")
def test(
    cli: Cli,
    endpoint_id: EndpointId,
    network: Network = None,
    scenario: Annotated[Literal["incoming", "outgoing"] | None, choice_option("WalletShield: its direction.")] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for the outcome, and exit 1 unless it is delivered.")
    ] = False,
    timeout: Timeout = 120,
) -> None:
    """Have the provider send a test event."""
    from wsctl.manage.deliveries import await_test, send_test

    if network or scenario:
        cli.provider.require("test_options", "--network" if network else "--scenario")
    queued = send_test(cli.profile, _api(cli), endpoint_id, network, scenario)
    if not wait:
        cli.out.done(queued, f"Queued the test event {queued.event_id} for {endpoint_id} in {cli.where}.")
        cli.out.note("It is not delivered yet. Add --wait to see the outcome.")
        return
    delivery = await_test(deliveries_api(cli), endpoint_id, queued, timeout)
    cli.out.record(delivery or queued)
    if delivery and delivery.status == "delivered":
        return
    if delivery and (delivery.status != "pending" or deliveries_api(cli).is_failing(delivery)):
        hint = "`wsctl smoke --receiver URL` says what the receiver does wrong."
        raise CheckFailed(f"The test event was not delivered: {delivery.cause}.", hint, code="not_delivered")
    raise Unavailable("The test event is still queued.", "Is the endpoint paused?", code="timeout")


@group.command(
    "rotate-secret",
    "wsctl webhooks rotate-secret wh_123 --overlap 1h",
    "wsctl webhooks rotate-secret wh_123 --exec 'ssh app install-keys'",
    needs="secret_rotation",
)
def rotate_secret(
    cli: Cli,
    endpoint_id: EndpointId,
    overlap: Annotated[float, duration_option("How long the old key stays valid: 5m to 24h.", "1h")] = 3600,
    deploy: Annotated[
        str | None,
        typer.Option("--exec", metavar="CMD", help="Pause, rotate, pipe keys.json to this shell command, resume."),
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Replace an endpoint's signing secret. A running `listen` sees the new one at once."""
    from wsctl.manage.endpoints import rotate
    from wsctl.providers.capabilities import RotationApi

    profile = cli.stored_profile("the new secret, which is shown only once,")
    if not 300 <= overlap <= 86400:
        raise UsageError("--overlap is from 5m to 24h.")
    if dry_run:
        cli.out.done(_api(cli).endpoint(endpoint_id), f"Replaced the secret of {endpoint_id} in {cli.where}.", dry_run)
        return
    warning = "" if deploy else " A receiver of your own refuses webhooks until it has the new one."
    cli.out.confirm(f"Replace the secret of {endpoint_id} now?{warning}", yes)

    def report(line: str) -> None:
        cli.out.redact.hide(profile.secrets())
        cli.out.note(line)

    rotated = rotate(profile, cli.api.require(RotationApi), endpoint_id, int(overlap), deploy, report)
    overlap_ends = f"{rotated.previous_key_id} is valid until {rotated.previous_key_expires_at}"
    cli.out.done(rotated, f"Replaced the secret of {endpoint_id} in {cli.where} with {rotated.key_id}. {overlap_ends}.")


def _set_status(cli: Cli, endpoint_id: str, status: str) -> "Endpoint":
    from wsctl.manage.endpoints import set_status

    return set_status(cli.profile, _api(cli), endpoint_id, status)


def _report(cli: Cli, endpoint: "Endpoint", verb: str) -> None:
    from wsctl.manage.endpoints import filter_warning

    cli.out.done(endpoint, f"{verb} {endpoint.id} for {endpoint.url} in {cli.where}.")
    if omission := filter_warning(_api(cli), endpoint):
        cli.out.warn(f"{omission} To get every type: `wsctl webhooks update {endpoint.id} --event all`")


def _event_types(cli: Cli, given: list[str] | None) -> list[str] | None:
    """An empty list means every type."""
    if not given:
        return None
    cli.provider.require("event_filter", "--event")
    types = [name.strip().upper() for names in given for name in names.split(",") if name.strip()]
    return [] if "ALL" in types else types


def _api(cli: Cli) -> "EndpointsApi":
    from wsctl.providers.capabilities import EndpointsApi

    return cli.api.require(EndpointsApi)
