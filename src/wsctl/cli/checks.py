import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wsctl.cli.accounts import Every
from wsctl.cli.context import Cli
from wsctl.cli.group import command
from wsctl.cli.options import KeyFile, Until, duration_option, time_option
from wsctl.cli.report import Report
from wsctl.cli.signing import KeyId, Remote, SignedPath, TenantId, check_target, signer_for, tenant_for
from wsctl.errors import Error, UsageError

if TYPE_CHECKING:
    from wsctl.profile.profile import Profile
    from wsctl.providers.records import Check

Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the rows as JUnit XML.")]
Strict = Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning too.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="In a table, give every check a row.")]
_DAY = 86400


@command(
    "wsctl smoke --since 1h --junit smoke.xml",
    "wsctl smoke --provider pqpa --receiver http://127.0.0.1:3000/callback --key-file test.key",
)
def smoke(
    cli: Cli,
    since: Annotated[float | None, time_option("Fail on deliveries that died since then (default: 24h).")] = None,
    send_test: Annotated[
        bool, typer.Option("--send-test", help="Have a test event delivered to each endpoint.")
    ] = False,
    receiver: Annotated[
        str | None, typer.Option(metavar="URL", help="Play the provider against this receiver.")
    ] = None,
    key_file: KeyFile = None,
    key_id: KeyId = None,
    signed_path: SignedPath = None,
    tenant_id: TenantId = None,
    timeout: Annotated[float | None, duration_option("For an answer (10s), or for --send-test (60s).")] = None,
    strict: Strict = False,
    junit: Junit = None,
    yes: Remote = False,
    every: Every = False,
    verbose: Verbose = False,
) -> None:
    """Check an account at its provider, or with --receiver any receiver. Nothing is sent that could be credited."""

    def of_receiver(url: str) -> Iterator["Check"]:
        import asyncio

        from wsctl.checks.receiver import ReceiverSmoke

        provider = cli.provider
        check_target(url, "--receiver", yes)
        signer = signer_for(cli, provider, key_file, key_id)
        tenant = tenant_for(cli, provider, tenant_id)
        yield from asyncio.run(
            ReceiverSmoke(url, signer, signed_path or signer.path_for(url), tenant, timeout or 10).run()
        )

    def of_account(profile: "Profile") -> Iterator["Check"]:
        from wsctl.checks.smoke import smoke
        from wsctl.cli.captures import trust_from

        trust = trust_from(cli, profile.provider, key_file) if key_file else profile.trust()
        start = time.time() - _DAY if since is None else since
        yield from smoke(profile, cli.api_of(profile), trust, start, (timeout or 60) if send_test else None)

    if receiver and send_test:
        raise UsageError("--send-test asks the provider, and --receiver stands in for it. Pick one.")
    if (is_several := bool(cli.several_names(every))) and (receiver or key_file):
        raise UsageError("--receiver and --key-file go with one profile.")
    if not is_several and cli.provider and send_test:
        cli.provider.require("webhooks test")
    report = Report(cli, verbose or bool(receiver))
    if receiver:
        report.add(of_receiver(receiver))
    else:
        report.add_each(every, of_account)
    report.finish(strict, junit)


@command("wsctl reconcile --all", "wsctl reconcile --against credited.csv --since 2026-10-01")
def reconcile(
    cli: Cli,
    against: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your CSV of transfer ids, event ids or hashes. Needs --since."),
    ] = None,
    id_column: Annotated[str | None, typer.Option(metavar="NAME", help="The file's column of those.")] = None,
    amount_column: Annotated[str | None, typer.Option(metavar="NAME", help="Its column of amounts, in tokens.")] = None,
    since: Annotated[float | None, time_option("Leave out older deposits, dead deliveries and gaps.")] = None,
    until: Until = None,
    testnets: Annotated[bool, typer.Option("--testnets", help="Expect testnet deposits in the file too.")] = False,
    stuck_after: Annotated[float, duration_option("When a pending transfer is overdue.", "1h")] = 3600,
    strict: Strict = False,
    junit: Junit = None,
    every: Every = False,
    verbose: Verbose = False,
) -> None:
    """Compare the inbox with the provider, and report what was missed, forged, stuck, held or inside a gap."""
    from wsctl.books.comparing import Comparison
    from wsctl.books.credits import Credits
    from wsctl.checks.against import against as rows_of
    from wsctl.checks.inbox import seen_twice
    from wsctl.checks.reconcile import reconcile, with_the_provider
    from wsctl.checks.report import attempt

    if against and since is None:
        raise UsageError("--against needs --since: the time from which the file is complete.")
    if (id_column or amount_column) and not against:
        raise UsageError("--id-column and --amount-column go with --against.")
    credits = Credits(against, id_column, amount_column, cli.out.progress) if against else None
    complete = []
    """The profiles whose inboxes have all that their providers have."""

    def checks(profile: "Profile") -> Iterator["Check"]:
        if not against:
            profile.require_storage("events")
        api = cli.api_of(profile)
        pulled = attempt("sync", lambda: with_the_provider(profile, api, since, bool(against)))
        yield from pulled
        was_cut_short = any(check.status == "fail" and not check.items for check in pulled)
        if not (api.feed_note or was_cut_short):
            complete.append(profile)
        yield from reconcile(profile, api, since, stuck_after)

    report = Report(cli, verbose)
    profiles = report.add_each(every, checks)
    if len(profiles) > 1:
        report.add([seen_twice(profiles, since)])
    if credits and since is not None and profiles:
        comparison = Comparison(credits, since, until, testnets)
        comparison.run([profile.db for profile in profiles], cli.out.progress)
        report.add(rows_of(comparison, credits, len(complete) == len(profiles) and not report.error))
    report.finish(strict, junit)


@command("wsctl status", "wsctl status --all --watch")
def status(
    cli: Cli,
    since: Annotated[
        float | None, time_option("Show dead deliveries and unforwarded deposits since then (default: 7d).")
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh until interrupted.")] = False,
    interval: Annotated[float, duration_option("Between refreshes. At least 10s, for the quota's sake.", "30s")] = 30,
    strict: Strict = False,
    junit: Junit = None,
    every: Every = False,
    verbose: Verbose = False,
) -> None:
    """Show what is wrong now, and the command that mends each problem."""
    from wsctl.checks.status import at_home, at_provider
    from wsctl.times import rfc3339

    def checks(profile: "Profile") -> Iterator["Check"]:
        start = time.time() - 7 * _DAY if since is None else since
        try:
            profile.require(profile.provider.needs_to_manage)
            yield from at_provider(profile, cli.api_of(profile), start)
        except Error:
            yield from at_home(profile, start)  # the inbox is worth seeing even so
            raise
        yield from at_home(profile, start)

    title = ", ".join(cli.several_names(every)) or f"{cli.profile_name or 'environment'} · {cli.provider.title}"
    report = Report(cli, verbose)
    while True:
        report.start_over(f"{title} · {rfc3339(int(time.time()))}")
        report.add_each(every, checks)
        if not watch:
            report.finish(strict, junit)
        report.show(redraw=True)
        time.sleep(max(interval, 10))
