import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import command
from wsctl.cli.options import duration_option
from wsctl.cli.selection import AllProfiles
from wsctl.errors import UsageError

if TYPE_CHECKING:
    from wsctl.cli.output import Output
    from wsctl.receiver.log import Line


def _port(help: str) -> typer.models.OptionInfo:
    return typer.Option(min=0, max=65535, metavar="N", help=help)  # type: ignore[no-any-return]


@command("wsctl listen --port 8080", "wsctl listen --all --port 8080 --metrics-port 9090")
def listen(
    cli: Cli,
    port: Annotated[int, _port("The port for webhooks and /healthz. 0 takes any free one.")] = 8080,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to bind.")] = "127.0.0.1",
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="Serve HTTPS with this PEM chain.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate's private key.")] = None,
    metrics_port: Annotated[int | None, _port("Serve Prometheus metrics on this port.")] = None,
    metrics_host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address for metrics.")] = "127.0.0.1",
    sync_every: Annotated[float, duration_option("How often to pull missed events. 0 never does.", "5m")] = 300,
    scan_every: Annotated[
        float, duration_option("How often to scan the chains that have a node. 0 never does.", "10m")
    ] = 600,
    forward_timeout: Annotated[float, duration_option("How long your app may take to answer.", "10s")] = 10,
    save_rejected: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the last 100 refused requests, for `verify`.")
    ] = None,
    fail_first: Annotated[
        int, typer.Option(min=0, metavar="N", help="Answer 503 to the first N test or testnet events.")
    ] = 0,
    drop_after_commit: Annotated[
        bool,
        typer.Option("--drop-after-commit", help="Store one test or testnet event, and lose its answer."),
    ] = False,
    all_profiles: AllProfiles = False,
) -> None:
    """Receive webhooks, and acknowledge each only once it is on disk.

    With one profile it takes a POST at any path. With several it routes by callback path. It also pulls
    what was missed, checks and scans the chains that have a node, and forwards to your app
    once `wsctl forwards enable` has been run.
    """
    if bool(tls_cert) != bool(tls_key):
        raise UsageError("--tls-cert and --tls-key go together.")
    if forward_timeout <= 0:
        raise UsageError("--forward-timeout must be above zero.")
    profiles = cli.several(all_profiles, "events")

    # Imported only after unlocking, so that the memory of the passphrase hash (Argon2) is freed before the server's
    # modules are loaded. That keeps the peak lower.
    from wsctl.receiver import listen as receiver
    from wsctl.receiver.log import Log
    from wsctl.receiver.server import Tls, run
    from wsctl.receiver.webhooks import FailureDrills

    options = receiver.ListenOptions(
        host=host,
        port=port,
        tls=Tls(tls_cert, tls_key) if tls_cert and tls_key else None,
        metrics=None if metrics_port is None else (metrics_host, metrics_port),
        sync_every=sync_every,
        scan_every=scan_every,
        forward_timeout=forward_timeout,
        save_rejected=save_rejected,
        drills=FailureDrills(fail_first, drop_after_commit),
    )
    readable = cli.meta.get("output", "table" if sys.stdout.isatty() else "jsonl") == "table"
    show = _show_readable if readable else _show_json
    log = Log(lambda lines: show(cli.out, lines), cli.out.redact.hide)
    try:
        status = run(receiver.listen(profiles, options, cli.api_of, log))
    finally:
        flushed = log.close()
    if not flushed:
        os._exit(status)  # a normal exit would wait for stdout
    raise typer.Exit(status)


def _show_json(out: "Output", lines: list["Line"]) -> None:
    from wsctl.cli.output import json_lines

    out.write(json_lines(lines))


def _show_readable(out: "Output", lines: list["Line"]) -> None:
    from wsctl.cli.table import paint
    from wsctl.redaction import inert

    for line in lines:
        verdict = f"{line.status} {line.outcome}" if line.status else line.level if line.level != "info" else None
        if verdict and out.colour:
            verdict = paint(verdict, {"info": "32", "warning": "33", "error": "31"}[line.level])
        amount = line.amount and f"{line.amount} {line.asset}"
        facts = "  ".join(filter(None, (line.type, amount, line.event_id, line.message)))
        clock = f"{line.time:%H:%M:%S}Z"
        out.write("  ".join(filter(None, (clock, line.profile, verdict, inert(facts)))) + "\n")
