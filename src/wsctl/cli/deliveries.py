import shlex
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import DryRun, Limit, Rate, Since, Timeout, Until, Yes, offer_in_any_case
from wsctl.cli.selection import AllProfiles, SelectedProfiles
from wsctl.errors import UsageError
from wsctl.times import span
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.manage.deliveries import Filter
    from wsctl.manage.retry import Retry, RetryOutcome
    from wsctl.profile.profile import Profile
    from wsctl.providers.capabilities import DeliveriesApi
    from wsctl.providers.records import Delivery

group = Group("The provider's attempts to deliver webhooks.")

Status = Annotated[
    str | None,
    typer.Option(
        "--status",
        metavar="STATUS",
        autocompletion=offer_in_any_case("pending", "failing", "delivered", "dead", "cancelled"),
        help="pending, failing, delivered, dead, cancelled, or the provider's own word.",
    ),
]
EndpointId = Annotated[str | None, typer.Option("--endpoint", metavar="ID", help="Only deliveries to this endpoint.")]
EventId = Annotated[str | None, typer.Option(metavar="ID", help="Only deliveries of this event.")]
ErrorText = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Only deliveries whose last error contains this text.")
]


@group.command("list", "wsctl deliveries list --status dead --since 24h")
def list_(
    cli: Cli,
    status: Status = None,
    endpoint: EndpointId = None,
    event_id: EventId = None,
    since: Since = None,
    until: Until = None,
    error: ErrorText = None,
    limit: Limit = None,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit 1 if anything matches.")] = False,
    all_profiles: AllProfiles = False,
) -> None:
    """List deliveries."""
    from msgspec.structs import replace

    from wsctl.manage.deliveries import Filter, find
    from wsctl.providers.records import Delivery

    selected, wanted = SelectedProfiles(cli, all_profiles), Filter(status, endpoint, event_id, since, until, error)
    wanted = wanted if selected.is_several else _checked(cli, wanted)
    asks_failing, advice, failing = cli.out.format == "table" and (status or "").lower() == "dead", set[str](), []

    def found_in(profile: "Profile") -> Iterator[Delivery]:
        api = deliveries_api(cli, profile)
        for delivery in find(api, wanted):
            delivery.profile = profile.name
            advice.add(api.advice(delivery) or "")
            yield delivery
        if asks_failing:
            failing.append(next(find(api, replace(wanted, status="failing")), None))

    columns = selected.columns("id status attempts when? event_id? endpoint_id? last_error~")
    count = cli.out.rows(Delivery, selected.side_by_side(found_in), columns, limit=limit, empty="No deliveries match.")
    for hint in filter(None, [*advice]):
        cli.out.note(hint)
    selected.raise_failures()
    if any(failing):
        cli.out.warn("Other deliveries are failing, but are not dead yet: `wsctl deliveries list --status failing`.")
    elif len(failing) == len(selected.profiles):
        cli.out.note("No other delivery is failing now.")
    raise typer.Exit(bool(exit_code and count))


@group.command("show", "wsctl deliveries show dlv_123")
def show(cli: Cli, delivery_id: Annotated[str, typer.Argument(metavar="ID", help="The delivery.")]) -> None:
    """Show one delivery. On PQPA this includes each attempt."""
    from msgspec.structs import asdict

    from wsctl import jsontext
    from wsctl.redaction import inert

    [delivery] = _by_id(cli, [delivery_id])
    history = deliveries_api(cli).attempts(delivery.id)
    cli.out.record(asdict(delivery) | {"attempt_history": history}, omit=("raw", "attempt_history"))
    if cli.out.format == "table":
        for number, attempt in enumerate(history or (), 1):
            cli.out.write(f"attempt {number}: {inert(jsontext.encode(attempt).decode())}\n")
    if hint := deliveries_api(cli).advice(delivery):
        cli.out.note(hint)


@group.command("retry", "wsctl deliveries retry dlv_123", "wsctl deliveries retry --status dead --since 12h --wait")
def retry(
    cli: Cli,
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID", help="Deliveries to retry.")] = None,
    status: Status = None,
    endpoint: EndpointId = None,
    event_id: EventId = None,
    since: Since = None,
    until: Until = None,
    error: ErrorText = None,
    limit: Limit = None,
    rate: Rate = 100,
    wait: Annotated[
        bool, typer.Option("--wait", help="Retry one first, then the rest, and wait for the outcomes.")
    ] = False,
    timeout: Timeout = 120,
    dry_run: DryRun = False,
    yes: Yes = False,
    all_profiles: AllProfiles = False,
) -> None:
    """Have the provider send deliveries again.

    Without --status or --event-id, the filters apply to dead deliveries. After Ctrl-C, run it again: it skips
    what was retried.
    """
    from itertools import islice

    from msgspec.structs import replace

    from wsctl.manage.deliveries import Filter, find
    from wsctl.manage.retry import Retry, RetryOutcome
    from wsctl.providers.events import fingerprint

    def plan_for(profile: "Profile") -> Iterator[tuple["Profile", Retry]]:
        api = deliveries_api(cli, profile) if selected.is_several else deliveries_api(cli)
        found = _by_id(cli, ids) if ids else list(islice(find(api, wanted), limit))
        # An age such as 12h means another time on each run, so times do not tell two runs apart.
        name = fingerprint(ids, (wanted.status or "").lower(), endpoint, event_id, error)
        yield profile, Retry(profile, api, found, name)

    wanted = Filter(status, endpoint, event_id, since, until, error)
    if cli.several_names(all_profiles) and ids:
        raise UsageError("An id belongs to one profile.", "With --all, use filters such as --status dead.")
    wanted = wanted if cli.several_names(all_profiles) else _checked(cli, wanted)
    if bool(ids) == (wanted != Filter()):
        raise UsageError("Say what to retry: either ids, or filters such as --status dead.")
    if not (ids or status or event_id):
        wanted = replace(wanted, status="dead")
    selected = SelectedProfiles(cli, all_profiles)
    plans = dict(selected.side_by_side(plan_for))
    for profile, plan in plans.items():
        _show_plan(cli, plan, rate, f"{profile.name}: " * selected.is_several)
    columns = selected.columns("id outcome event_id? detail~")
    if dry_run:
        cli.out.rows(RetryOutcome, (row for plan in plans.values() for row in plan.planned()), columns, empty=None)
        selected.raise_failures()
        return
    if (count := sum(len(plan.deliveries) for plan in plans.values())) and not ids:
        cli.out.confirm(f"Retry {counted(count, 'delivery')}?", yes)
    command, outcomes = "deliveries retry " + (shlex.join(ids) if ids else wanted.options()), list[RetryOutcome]()

    def run(profile: "Profile") -> Iterator[RetryOutcome]:
        return plans[profile].run(command, rate, timeout if wait else None, advance) if profile in plans else iter(())

    try:
        with cli.out.progress("Retrying", sum(len(plan.requests) for plan in plans.values())) as advance:
            for outcome in selected.side_by_side(run):
                outcomes.append(outcome)
    finally:
        cli.out.rows(RetryOutcome, outcomes, columns, empty=None)
        if left := sum(plan.unsent for plan in plans.values()):
            cli.out.note(f"Not sent: {counted(left, 'request')}. Run the same command again to go on.")
    exit_status = _summarise(cli, outcomes)
    selected.raise_failures()
    raise typer.Exit(exit_status)


def deliveries_api(cli: Cli, profile: "Profile | None" = None) -> "DeliveriesApi":
    from wsctl.providers.capabilities import DeliveriesApi

    return (cli.api_of(profile) if profile else cli.api).require(DeliveriesApi)


def _checked(cli: Cli, wanted: "Filter") -> "Filter":
    if wanted.endpoint_id:
        cli.provider.require("endpoint_filter", "--endpoint")
    return wanted


def _by_id(cli: Cli, ids: list[str]) -> list["Delivery"]:
    from wsctl.providers.api import not_found

    found = deliveries_api(cli).find_deliveries(set(ids))
    return [found.get(name) or not_found("delivery", name, "deliveries list") for name in dict.fromkeys(ids)]


def _show_plan(cli: Cli, plan: "Retry", rate: float, label: str) -> None:
    if not plan.requests:
        cli.out.note("Nothing to retry.", label)
        return
    requests = len(plan.requests)
    cost = f"{counted(requests, 'request')} and about {span(requests * 60 / rate)}"
    cli.out.note(f"To retry: {len(plan.deliveries)}, in {cost}.", label)
    for cause, count in plan.causes()[:20]:
        cli.out.note(cause, f"{count:7}  ")
    if plan.api.resends_whole_events:
        cli.out.note("This provider resends a whole event, so endpoints that already have it will get it again.")


def _summarise(cli: Cli, outcomes: list["RetryOutcome"]) -> int:
    counts = Counter(outcome.outcome for outcome in outcomes)
    if counts:
        cli.out.note(", ".join(f"{count} {name}" for name, count in counts.most_common()) + ".")
    if counts["queued"]:
        cli.out.note("They are queued, but not yet delivered. Add --wait to see the outcomes.")
    if counts["refused"]:
        return 3
    return 1 if counts["dead"] or counts["failing"] or counts["cancelled"] else 5 if counts["pending"] else 0
