import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import command
from wsctl.cli.options import KeyFile, Until, duration_option, time_option
from wsctl.cli.signing import KeyId, Remote, SignedPath, TenantId, check_target, signer_for, tenant_for
from wsctl.errors import Error, UsageError
from wsctl.files import write_private

if TYPE_CHECKING:
    from wsctl.providers.records import Check

Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the rows as JUnit XML.")]
Strict = Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning too.")]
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
) -> None:
    """Check an account at its provider, or with --receiver any receiver. Nothing is sent that could be credited."""
    provider = cli.provider

    def of_receiver(url: str) -> Iterator["Check"]:
        import asyncio

        from wsctl.checks.receiver import ReceiverSmoke

        check_target(url, "--receiver", yes)
        signer = signer_for(cli, provider, key_file, key_id)
        tenant = tenant_for(cli, provider, tenant_id)
        yield from asyncio.run(
            ReceiverSmoke(url, signer, signed_path or signer.path_for(url), tenant, timeout or 10).run()
        )

    def of_account() -> Iterator["Check"]:
        from wsctl.checks.smoke import smoke
        from wsctl.cli.captures import trust_from

        if send_test:
            provider.require("webhooks test")
        trust = trust_from(cli, provider, key_file) if key_file else cli.profile.trust()
        start = time.time() - _DAY if since is None else since
        yield from smoke(cli.profile, cli.api, trust, start, (timeout or 60) if send_test else None)

    if receiver and send_test:
        raise UsageError("--send-test asks the provider, and --receiver stands in for it. Pick one.")
    _report(cli, *_collect(of_receiver(receiver) if receiver else of_account()), strict, junit)


@command("wsctl reconcile", "wsctl reconcile --against credited.csv --since 2026-10-01")
def reconcile(
    cli: Cli,
    against: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your CSV of transfer ids, event ids or transaction hashes."),
    ] = None,
    since: Annotated[float | None, time_option("Leave out older deposits, dead deliveries and gaps.")] = None,
    until: Until = None,
    testnets: Annotated[bool, typer.Option("--testnets", help="Expect testnet deposits in the file too.")] = False,
    stuck_after: Annotated[float, duration_option("When a pending transfer is overdue.", "1h")] = 3600,
    strict: Strict = False,
    junit: Junit = None,
) -> None:
    """Sync, then report what was missed, stuck, held or inside a gap."""
    from wsctl.checks import against as records
    from wsctl.checks.reconcile import reconcile, synced
    from wsctl.checks.report import attempt
    from wsctl.providers.records import Check

    if against and since is None:
        raise UsageError("--against needs --since: the time from which the file is complete.")
    own = records.read_records(against) if against else None

    def checks() -> Iterator[Check]:
        profile = cli.profile if against else cli.stored_profile("events")
        api = cli.api
        pulled = attempt("sync", lambda: synced(profile, api, own is not None))
        yield from pulled
        complete = all(check.status != "fail" for check in pulled) and not api.feed_note
        if own is not None and since is not None:
            yield from records.compare(profile.db, own, since, until, testnets, complete)
        yield from reconcile(profile, api, since, stuck_after, complete)

    _report(cli, *_collect(checks()), strict, junit)


@command("wsctl status", "wsctl status --watch")
def status(
    cli: Cli,
    since: Annotated[
        float | None, time_option("Show dead deliveries and unforwarded deposits since then (default: 7d).")
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh until interrupted.")] = False,
    interval: Annotated[float, duration_option("Between refreshes. At least 10s, for the quota's sake.", "30s")] = 30,
    strict: Strict = False,
    junit: Junit = None,
) -> None:
    """Show what is wrong now, and the command that mends each problem."""
    from wsctl.checks.status import at_home, at_provider
    from wsctl.times import rfc3339

    def checks() -> Iterator["Check"]:
        profile, start = cli.profile, time.time() - 7 * _DAY if since is None else since
        try:
            profile.require(profile.provider.needs_to_manage)
            yield from at_provider(profile, cli.api, start)
        except Error:
            yield from at_home(profile, start)  # the inbox is worth seeing even so
            raise
        yield from at_home(profile, start)

    account = f"{cli.profile_name or 'environment'} · {cli.provider.title}"
    while True:
        rows, error = _collect(checks())
        rows.sort(key=lambda row: {"fail": 0, "warn": 1}.get(row.status, 2))
        heading = f"{account} · {rfc3339(int(time.time()))}"
        if not watch:
            _report(cli, rows, error, strict, junit, heading)
        _show(cli, rows, heading, redraw=True)
        time.sleep(max(interval, 10))


def _collect(checks: Iterable["Check"]) -> tuple[list["Check"], Error | None]:
    """An error that ends the run becomes a failing row too, so that no report of it is green."""
    from wsctl.providers.records import Check

    rows = []
    try:
        for check in checks:
            rows.append(check)
    except Error as error:
        if error.exit_status == 2:
            raise
        name = "credentials" if error.exit_status == 4 else "store" if error.code == "store_unavailable" else "provider"
        return [*rows, Check(name, "fail", error.message, error.hint)], error
    return rows, None


def _report(
    cli: Cli, rows: list["Check"], error: Error | None, strict: bool, junit: Path | None, heading: str | None = None
) -> NoReturn:
    from wsctl.checks import report

    failing = ("fail", "warn") if strict else ("fail",)
    _show(cli, rows, heading)
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        write_private(junit, cli.out.redact(report.junit(cli.command_path, rows, failing)))
        junit.chmod(0o644)  # a CI runner may read it as another user
    if error:
        raise error
    raise typer.Exit(any(row.status in failing for row in rows))


def _show(cli: Cli, rows: list["Check"], heading: str | None, redraw: bool = False) -> None:
    from wsctl.cli.table import paint, wrap
    from wsctl.providers.records import Check
    from wsctl.redaction import inert

    out = cli.out
    if out.format != "table":
        out.rows(Check, rows, "check status detail")
        return
    width = min(20, max(len(row.check) for row in rows))
    indent = " " * (width + 8)
    room = (out.width or 80) - len(indent)
    lines = [paint(heading, "1") if out.colour else heading, ""] if heading else []
    for row in rows:
        name = inert(row.check)
        label = f"{paint(row.status) if out.colour else row.status}  {name:{width}}  "
        detail = wrap(inert(row.detail), room)
        lines += [label.rstrip(), indent + detail[0]] if len(name) > width else [label + detail[0]]
        lines += [indent + line for line in detail[1:]]
        if row.fix and row.fix.startswith("wsctl "):  # on one line, to be copied
            fix = f"$ {inert(row.fix)}"
            lines.append((indent if len(fix) <= room else " " * 6) + (paint(fix, "36") if out.colour else fix))
        elif row.fix:
            lines += [indent + line for line in wrap(f"Fix: {inert(row.fix)}", room)]
    if redraw and sys.stdout.isatty():
        out.write("\x1b[H\x1b[2J")
        del lines[shutil.get_terminal_size().lines - 1 :]  # the problems are at the top
    out.write("\n".join(lines) + "\n")
