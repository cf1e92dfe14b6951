from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wsctl import clock
from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import (
    DryRun,
    KeyFile,
    Limit,
    Network,
    Since,
    Until,
    Yes,
    choice_option,
    duration_option,
    time_option,
)
from wsctl.cli.selection import AllProfiles, SelectedProfiles
from wsctl.errors import CheckFailed, Error, Unavailable
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.inbox.tally import Tally
    from wsctl.profile.profile import Profile

group = Group("The inbox: every authentic event, kept whole.")

State = Annotated[
    Literal["accepted", "test", "audit_only", "quarantined", "conflict"] | None,
    choice_option("Only events in this state."),
]
Type = Annotated[str | None, typer.Option("--type", "--event-type", metavar="TYPE", help="Only this event type.")]
Source = Annotated[Literal["webhook", "sync", "import"] | None, choice_option("Only events from this source.")]


@group.command("list", "wsctl events list --state quarantined")
def list_(
    cli: Cli,
    state: State = None,
    type_: Type = None,
    source: Source = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
) -> None:
    """List events by the time they were received, newest first."""
    from wsctl.inbox.records import EventRecord, event_record
    from wsctl.inbox.repository import events

    profile = cli.stored_profile("events")
    found = events.find(profile.db, state=state, type=type_, source=source, since=since, until=until, newest_first=True)
    records = (event_record(profile.provider.name, event) for event in found)
    cli.out.rows(EventRecord, records, "event_id type state received_at? source? note~", limit=limit)


@group.command("show", "wsctl events show evt_123")
def show(
    cli: Cli,
    event_id: Annotated[str, typer.Argument(metavar="ID", help="The event.")],
    seq: Annotated[int | None, typer.Option(metavar="N", help="Pick one, if several events have this id.")] = None,
) -> None:
    """Show one event with its whole payload."""
    from wsctl.inbox.history import freshness
    from wsctl.inbox.records import event_record
    from wsctl.inbox.repository import events

    profile = cli.stored_profile("events")
    found = [event for event in events.find(profile.db, ids=[event_id]) if seq in (None, event.seq)]
    if not found:
        raise CheckFailed(f"The inbox has no event {event_id}.", freshness(profile.db), code="not_found")
    record = event_record(profile.provider.name, found[0])
    cli.out.record(record)
    if cli.out.format == "table":
        cli.out.document(record.raw)
    if others := ", ".join(f"--seq {event.seq} ({event.state})" for event in found[1:]):
        cli.out.note(f"Other events have this id: {others}.")


@group.command("sync", "wsctl events sync", "wsctl events sync --network tron-nile --follow")
def sync(
    cli: Cli,
    subscription: Annotated[
        str | None,
        typer.Option("--subscription", "--subscription-id", metavar="ID", help="Only this subscription."),
    ] = None,
    network: Network = None,
    type_: Type = None,
    activity: Annotated[
        str | None, typer.Option("--activity", "--activity-id", metavar="ID", help="Only this activity.")
    ] = None,
    accept_gap: Annotated[
        bool,
        typer.Option("--accept-gap", help="Continue although events have left the feed unread, and record the gap."),
    ] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Keep going until interrupted.")] = False,
    interval: Annotated[float, duration_option("The pause between rounds of --follow.", "10s")] = 10,
    all_profiles: AllProfiles = False,
) -> None:
    """Pull what the webhooks missed. It is safe to interrupt, and stores no event twice.

    The filters are WalletShield's, and each set of them has a cursor of its own.
    """
    from wsctl.ingest.sync import Synced, sync

    selected = SelectedProfiles(cli, all_profiles, "events")
    given = {
        "subscription_id": subscription,
        "network": network and network.lower(),
        "event_type": type_ and type_.lower(),
        "activity_id": activity,
    }
    filters = {name: value for name, value in given.items() if value}
    api_of = cache(cli.api_of)  # so that the rounds of --follow share their connections
    if "event_type" in filters:
        cli.out.warn("Syncing only one event type will miss reversals.")

    def round_of(is_first: bool) -> list[Synced]:
        def work(profile: "Profile") -> Iterator[Synced]:
            api = api_of(profile)
            if is_first and api.feed_note:
                cli.out.note(api.feed_note)
            yield sync(profile, api, filters, accept_gap=accept_gap and is_first, advance=advance)

        with cli.out.progress("Syncing", None) as advance:
            return [*selected.side_by_side(work)]

    def show(results: list[Synced]) -> None:
        if selected.is_several and results:
            cli.out.rows(Synced, results, "profile read new duplicates quarantined conflicts unknown_to_provider~")
        elif results:
            cli.out.done(results[0], f"Synced {cli.where}: {_summary(results[0])}.")

    show(round_of(is_first=True))
    selected.raise_failures()
    while follow:
        clock.sleep(max(interval, 0.1))
        try:
            show([result for result in round_of(is_first=False) if result.new or result.retired_keys])
            selected.raise_failures()
        except Unavailable as error:
            cli.out.warn(error.message)
            selected.failures.clear()


@group.command("import", "wsctl events import captures/", "wsctl events import events-page.json --trust")
def import_(
    cli: Cli,
    paths: Annotated[list[Path], typer.Argument(metavar="FILE", help="Captures, folders, pages of a feed, or -.")],
    vouched: Annotated[
        bool, typer.Option("--trust", help="Also accept pages of a feed, which have no signature.")
    ] = False,
    key_file: KeyFile = None,
) -> None:
    """Store captures that verify, or saved pages of the provider's feed. Exits 1 if any is refused."""
    from msgspec.structs import replace

    from wsctl.cli.captures import tell_skipped, trust_from
    from wsctl.ingest.imports import Importer
    from wsctl.ingest.upgrade import learn_after_restore

    profile = cli.stored_profile("events")
    profile.require_tenant()
    trust = profile.trust()
    if key_file:
        trust = replace(trust, keys=trust_from(cli, profile.provider, key_file).keys)
    if problem := learn_after_restore(profile, cli.api_of):
        cli.out.warn(f"Webhooks are held until a sync has worked: {problem}")
    importer = Importer(profile, trust, vouched, cli.out.warn)
    tell_skipped(cli, importer.take_files(paths))
    _look_up_subscriptions(cli, profile)
    result = importer.result
    cli.out.done(result, f"Imported events into {cli.where}: {_summary(result)}.")
    raise typer.Exit(bool(result.refused))


@group.command("export", "wsctl events export --since 7d > week.jsonl")
def export(
    cli: Cli,
    state: State = None,
    type_: Type = None,
    source: Source = None,
    since: Since = None,
    until: Until = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write to this file instead of stdout.")] = None,
) -> None:
    """Write events as captures, one a line and oldest first, for `verify`, `replay` and `events import`."""
    from wsctl.batches import batched
    from wsctl.files import private_file
    from wsctl.inbox.repository import events
    from wsctl.offline.captures.capture import capture_line

    profile = cli.stored_profile("events")
    found = events.find(profile.db, state=state, type=type_, source=source, since=since, until=until, pruned_too=False)
    lines = (capture_line(profile.provider, event.request()) for event in found)
    if out:
        with private_file(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            file.writelines(lines)
    else:
        for chunk in batched(lines, 500):
            cli.out.write_exact("".join(chunk))


@group.command("prune", "wsctl events prune --before 90d --archive 2026.jsonl")
def prune(
    cli: Cli,
    before: Annotated[float, time_option("Archive what was received before this time, date or age.")],
    archive: Annotated[Path, typer.Option(metavar="FILE", help="A new file, which `events import` reads.")],
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Move old payloads and delivered messages to an archive, and shrink the store.

    Every transfer and ruling stays, and a repeated webhook is still recognised.
    """
    from wsctl.inbox.repository.listeners import last_seen
    from wsctl.ingest.pruning import prune

    profile = cli.stored_profile("events")
    if not dry_run and (seen := last_seen(profile.db)) and seen[0]:
        cli.out.confirm("`listen` has to wait while the store shrinks, and may answer 503 meanwhile. Go on?", yes)
    pruned = prune(profile, before, archive, cli.out.progress, dry_run)
    contents = f"{counted(pruned.events, 'payload')} and {counted(pruned.messages, 'message')}"
    cli.out.done(pruned, f"Moved {contents} from {cli.where} to {archive}.", dry_run)


@group.command("reprocess", "wsctl events reprocess")
def reprocess(cli: Cli) -> None:
    """Read every stored event again, the quarantined ones too, and decide every transfer again."""
    from wsctl.inbox.policy.settings import reprocess

    counts = reprocess(cli.stored_profile("events"), cli.out.progress)
    summary = "{recovered} recovered, {quarantined} still quarantined, {transfers_changed} transfers changed"
    cli.out.done(counts, f"Read the events of {cli.where} again: {summary.format(**counts)}.")


def _summary(tally: "Tally") -> str:
    """The fields that are not zero or empty, and always how many events were read and were new."""
    from msgspec.structs import asdict

    from wsctl.cli.table import cell

    shown = {name: value for name, value in asdict(tally).items() if value or name in ("read", "new")}
    return ", ".join(
        f"{value} {name}" if type(value) is int else f"{name.replace('_', ' ')}: {cell(value)}"
        for name, value in shown.items()
        if name != "profile"
    )


def _look_up_subscriptions(cli: Cli, profile: "Profile") -> None:
    from wsctl.inbox.repository.transfers import unknown_subscriptions

    if unknown_subscriptions(profile.db) and not profile.missing(profile.provider.needs_to_manage):
        from wsctl.ingest.sync import look_up_subscriptions

        try:
            look_up_subscriptions(profile, cli.api_of(profile))
        except Error as error:
            cli.out.warn(f"Deposits under unknown subscriptions are held until a sync has worked: {error.message}")
