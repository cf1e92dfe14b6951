from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wsctl import clock
from wsctl.cli.context import Cli
from wsctl.cli.group import command
from wsctl.cli.options import Until, duration_option, time_option
from wsctl.cli.report import Junit, Report, Strict, Verbose
from wsctl.cli.selection import AllProfiles
from wsctl.cli.sheet_options import Columns, Constants, Encoding, sheet_file
from wsctl.errors import UsageError

if TYPE_CHECKING:
    from wsctl.check_rows import Check
    from wsctl.profile.profile import Profile

_DAY = 86400
_SHORTEST_INTERVAL = 10


@command("wsctl reconcile --all", "wsctl reconcile --against credited.csv --since 2026-10-01")
def reconcile(
    cli: Cli,
    against: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your sheet of transfer ids, event ids or hashes. Needs --since."),
    ] = None,
    column: Columns = None,
    constant: Constants = None,
    encoding: Encoding = None,
    id_column: Annotated[str | None, typer.Option(metavar="HEADING", help="Short for --column id=HEADING.")] = None,
    amount_column: Annotated[
        str | None, typer.Option(metavar="HEADING", help="Short for --column amount=HEADING.")
    ] = None,
    since: Annotated[float | None, time_option("Leave out older deposits, dead deliveries and gaps.")] = None,
    until: Until = None,
    testnets: Annotated[bool, typer.Option("--testnets", help="Expect testnet deposits in the file too.")] = False,
    stuck_after: Annotated[
        float, duration_option("How long a transfer may be pending before it is reported.", "1h")
    ] = 3600,
    strict: Strict = False,
    junit: Junit = None,
    all_profiles: AllProfiles = False,
    verbose: Verbose = False,
) -> None:
    """Compare the inbox with the provider, and report what was missed, forged, stuck, held or inside a gap."""
    from wsctl.books.against import against as compared
    from wsctl.books.comparing import Comparison
    from wsctl.books.credits import Credits
    from wsctl.checks.inbox import seen_twice
    from wsctl.checks.reconcile import rows
    from wsctl.inbox.repository.policy import note_comparison
    from wsctl.ingest.reconciling import reconcile

    if against and since is None:
        raise UsageError("--against needs --since: the time from which the file is complete.")
    columns = [f"{name}={text}" for name, text in (("id", id_column), ("amount", amount_column)) if text] + (
        column or []
    )
    if (columns or constant or encoding) and not against:
        raise UsageError("The options that describe a sheet go with --against.")
    credits = Credits(sheet_file(cli, against, columns, constant, encoding), cli.out.progress) if against else None
    complete: list[Profile] = []

    def checks(profile: "Profile") -> Iterator["Check"]:
        if not against:
            profile.require_storage("events")
        api = cli.api_of(profile)
        if (done := reconcile(profile, api, since)).is_complete:
            complete.append(profile)
        yield from rows(profile, api, done, since, stuck_after, own_receiver=bool(against))

    report = Report(cli, verbose)
    profiles = report.add_each(all_profiles, checks)
    if len(profiles) > 1:
        report.add([seen_twice(profiles, since)])
    if credits and since is not None and profiles:
        incomplete = [profile for profile in profiles if profile not in complete or report.error]
        comparison = Comparison(credits, since, until, testnets, incomplete)
        comparison.run(profiles, cli.out.progress)
        report.add(compared(comparison, credits), asked_for=True)
        for profile in profiles:
            note_comparison(profile.db, since)
    report.finish(strict, junit)


@command("wsctl status", "wsctl status --all --ready", "wsctl status --all --watch --notify ./page-me")
def status(
    cli: Cli,
    since: Annotated[
        float | None, time_option("Show dead deliveries and unforwarded deposits since then (default: 7d).")
    ] = None,
    ready: Annotated[
        bool, typer.Option("--ready", help="Also fail on each step that is missing before money can be credited.")
    ] = False,
    notify: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND", help="With --watch: run it when rows begin or cease to fail, with JSON on stdin."
        ),
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh until interrupted.")] = False,
    interval: Annotated[
        float, duration_option("The time between refreshes. It is at least 10s, to stay within the quota.", "30s")
    ] = 30,
    strict: Strict = False,
    junit: Junit = None,
    all_profiles: AllProfiles = False,
    verbose: Verbose = False,
) -> None:
    """Show what is wrong now, and the command that fixes each problem."""
    from wsctl.checks.notify import Notifier
    from wsctl.checks.ready import STEPS
    from wsctl.checks.status import status
    from wsctl.times import rfc3339

    def checks(profile: "Profile") -> Iterator["Check"]:
        start = clock.now() - 7 * _DAY if since is None else since
        return status(profile, cli.api_of, start, ready)

    if notify and not watch:
        raise UsageError("--notify needs --watch, since it tells of what has changed.")
    notifier = Notifier(notify, cli.out.redact) if notify else None
    title = ", ".join(cli.several_names(all_profiles)) or f"{cli.profile_name or 'environment'} · {cli.provider.title}"
    report = Report(cli, verbose, STEPS if ready else ())
    while True:
        began = clock.monotonic()
        report.start_over(f"{title} · {rfc3339(int(clock.now()))}")
        report.add_each(all_profiles, checks)
        if not watch:
            report.finish(strict, junit)
        report.show(redraw=True)
        if notifier and (problem := notifier.tell(*report.split(strict), report.cut_short)):
            cli.out.warn(f"The --notify command {problem}. It is tried again in the next round.")
        clock.sleep(max(began + interval - clock.monotonic(), _SHORTEST_INTERVAL))
