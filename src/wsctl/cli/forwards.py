from typing import Annotated, Literal

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import DryRun, Limit, Yes, choice_option, time_option
from wsctl.errors import UsageError
from wsctl.times import rfc3339
from wsctl.words import counted

group = Group("Hand each change of a transfer to your own app, signed as Standard Webhooks.")

_COLUMNS = "id type state attempts next_attempt_at? credit_key? error~"


@group.command("enable", "wsctl forwards enable http://127.0.0.1:3000/wsctl")
def enable(
    cli: Cli,
    url: Annotated[str, typer.Argument(help="Your app's handler.")],
    since: Annotated[float | None, time_option("Also queue what has occurred since then (default: now).")] = None,
) -> None:
    """Queue what occurs from now on, for `wsctl listen` to deliver."""
    from wsctl.operations import forwarding

    profile = cli.stored_profile("the queue")
    since, queued = forwarding.enable(profile, url, since)
    cli.out.record({"url": url, "since": rfc3339(since), "queued": queued})
    cli.out.note(f"Give your app the secret from `{profile.command('keys export forward-secret')}`.")


@group.command("disable", "wsctl forwards disable")
def disable(cli: Cli, dry_run: DryRun = False, yes: Yes = False) -> None:
    """Stop queueing and sending. What is queued stays for the next `enable`."""
    from wsctl.inbox import outbox
    from wsctl.operations import forwarding

    profile = cli.stored_profile("the queue")
    backlog = outbox.backlog(profile.db)
    if not dry_run:
        cli.out.confirm("Your app will not hear of new deposits. Disable forwarding?", yes)
        forwarding.disable(profile)
        cli.out.note("To catch up later, pass --since to `wsctl forwards enable`.")
    cli.out.record({"disabled": not dry_run, "unsent": backlog.pending + backlog.dead})


@group.command("list", "wsctl forwards list --state dead")
def list_(
    cli: Cli,
    state: Annotated[
        Literal["pending", "failing", "delivered", "dead"] | None,
        choice_option("Only those so.", "--state", "--status"),
    ] = None,
    limit: Limit = None,
) -> None:
    """List the messages, oldest first."""
    from wsctl.inbox import outbox

    cli.out.rows(
        outbox.ForwardRecord,
        outbox.messages(cli.stored_profile("the queue").db, state),
        _COLUMNS,
        limit=limit,
    )


@group.command("retry", "wsctl forwards retry --yes")
def retry(
    cli: Cli,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Default: all dead and failing.")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Try dead and failing messages again now, with a new round of attempts."""
    from wsctl.inbox import outbox

    db = cli.stored_profile("the queue").db
    stuck = outbox.stuck(db)
    if others := sorted({*(ids or ())} - {*stuck}):
        raise UsageError(f"{others[0]} is neither dead nor failing.", "See `wsctl forwards list`.", code="not_found")
    if stuck and not dry_run:
        cli.out.confirm(f"Retry {counted(len(stuck), 'message')}?", yes or bool(ids))
        outbox.revive(db, ids or stuck)
    cli.out.rows(outbox.ForwardRecord, outbox.messages(db, ids=ids or stuck), _COLUMNS, empty="Nothing to retry.")
