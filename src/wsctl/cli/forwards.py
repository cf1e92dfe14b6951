from collections.abc import Iterator
from heapq import merge
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from msgspec import Struct

from wsctl import clock
from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import DryRun, Limit, Yes, choice_option, duration_option, time_option
from wsctl.cli.selection import AllProfiles, SelectedProfiles
from wsctl.errors import CheckFailed, Unavailable, UsageError
from wsctl.times import rfc3339
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.profile.profile import Profile

group = Group("Hand each change of a transfer to your own app, signed as Standard Webhooks.")

_COLUMNS = "id^ transfer type state created_at attempts? next_attempt_at? error~"
_DERIVED = {"transfer": lambda message: message.raw["data"].get("id") if isinstance(message.raw, dict) else None}


class Enabled(Struct):
    url: str
    since: str
    queued: int
    profile: str | None


class Tested(Struct):
    id: str
    delivered: bool
    http_status: int | None
    milliseconds: int
    profile: str | None


@group.command("enable", "wsctl forwards enable http://127.0.0.1:3000/wsctl")
def enable(
    cli: Cli,
    url: Annotated[str, typer.Argument(help="Your app's handler.")],
    since: Annotated[float | None, time_option("Also queue what has occurred since then.")] = None,
    all_profiles: AllProfiles = False,
) -> None:
    """Queue what occurs from now on for `wsctl listen` to deliver, or resume after `disable`.

    Profiles that are enabled together get one secret, unless they have their own.
    """
    from wsctl.forwarding import app

    profiles = cli.several(all_profiles, "the queue")
    secret, rows = app.common_secret(profiles), []
    for profile in profiles:
        start, queued = app.enable(profile, url, since, secret)
        rows.append(Enabled(url, rfc3339(start), queued, profile.name))
    if all_profiles or len(rows) > 1:
        cli.out.rows(Enabled, rows, "profile queued since url?")
    else:
        sentence = f"Enabled forwarding from {cli.where} to {url}, with {rows[0].queued} queued so far."
        cli.out.done(rows[0], sentence if rows[0].queued else cli.unless_unchanged(sentence, profiles[0]))
    for profile in {p.keys.credentials()["forward-secret"]: p for p in reversed(profiles)}.values():
        cli.out.note(f"Give your app the secret from `{profile.command('keys export forward-secret')}`.")


@group.command("disable", "wsctl forwards disable")
def disable(cli: Cli, dry_run: DryRun = False, yes: Yes = False) -> None:
    """Pause the sending. Changes are still queued, and the next `enable` sends them."""
    from wsctl.forwarding import app
    from wsctl.inbox.repository import queue

    profile = cli.stored_profile("the queue")
    backlog = queue.backlog(profile.db)
    is_enabled = app.destination(profile) is not None
    if not dry_run:
        cli.out.confirm("Your app will hear of no deposit until you enable it again. Pause forwarding?", yes)
        app.disable(profile)
    unsent = backlog.pending + backlog.dead
    sentence = f"Paused forwarding from {cli.where}, with {counted(unsent, 'message')} unsent."
    if not is_enabled:
        sentence = f"Left forwarding from {cli.where} off: it was not enabled."
    cli.out.done({"disabled": not dry_run, "unsent": unsent}, sentence, dry_run)


@group.command("list", "wsctl forwards list --state dead")
def list_(
    cli: Cli,
    state: Annotated[
        Literal["pending", "failing", "delivered", "dead", "superseded"] | None,
        choice_option("Only messages in this state.", "--state", "--status"),
    ] = None,
    transfer: Annotated[str | None, typer.Option(metavar="ID", help="Only the messages about this transfer.")] = None,
    limit: Limit = None,
    all_profiles: AllProfiles = False,
) -> None:
    """List the messages to your app. A table has the newest first, and the other formats the oldest."""
    from wsctl.forwarding.sending import ForwardRecord, record_of
    from wsctl.inbox.history import find_transfers
    from wsctl.inbox.repository import queue, transfers

    def found_in(profile: "Profile") -> Iterator[ForwardRecord]:
        streams = [found.credit_key for found in transfers.named(profile.db, transfer)] if transfer else None
        for message in queue.find(profile.db, state, None, streams, newest_first) if streams != [] else ():
            yield record_of(message, profile.name)

    selected, newest_first = SelectedProfiles(cli, all_profiles, "the queue"), cli.out.format == "table"
    if transfer and not any(transfers.named(profile.db, transfer) for profile in selected.profiles):
        selected.raise_failures()
        find_transfers(selected.profiles[0], transfer)  # which says that there is none
    records = merge(*map(found_in, selected.profiles), key=attrgetter("created_at"), reverse=newest_first)
    cli.out.rows(ForwardRecord, records, selected.columns(_COLUMNS), limit=limit, derived=_DERIVED)
    selected.raise_failures()


@group.command("retry", "wsctl forwards retry --yes")
def retry(
    cli: Cli,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="Messages. By default, all that are dead or failing.")
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    all_profiles: AllProfiles = False,
) -> None:
    """Try dead and failing messages again now, with a new round of attempts."""
    from wsctl.forwarding import app
    from wsctl.forwarding.sending import ForwardRecord, record_of
    from wsctl.inbox.repository import queue

    selected = SelectedProfiles(cli, all_profiles, "the queue")
    stuck = {p: [name for name in queue.stuck_ids(p.db) if not ids or name in ids] for p in selected.profiles}
    if others := sorted({*(ids or ())}.difference(*stuck.values())):
        selected.raise_failures()
        raise UsageError(f"{others[0]} is neither dead nor failing.", "See `wsctl forwards list`.", code="not_found")
    if (count := sum(map(len, stuck.values()))) and not dry_run:
        cli.out.confirm(f"Retry {counted(count, 'message')}?", yes or bool(ids))
        for profile, names in stuck.items():
            app.retry(profile, names)
    records = (record_of(message, p.name) for p, names in stuck.items() for message in queue.find(p.db, ids=names))
    cli.out.rows(ForwardRecord, records, selected.columns(_COLUMNS), empty="Nothing to retry.", derived=_DERIVED)
    selected.raise_failures()


@group.command("resend", "wsctl forwards resend act_123", "wsctl forwards resend --since 2d --yes")
def resend(
    cli: Cli,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="Transfer ids, credit keys or message ids.")
    ] = None,
    since: Annotated[float | None, time_option("Send every transfer that your app was told of since then.")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Send the present state of transfers again, under the same webhook-id, for an app that lost its data.

    A transfer that you name is sent even if it was never forwarded. After a restore and `reconcile --against`, each is
    also sent under a new id.
    """
    from wsctl.forwarding import app
    from wsctl.inbox.repository import policy

    if bool(names) == (since is not None):
        raise UsageError("Say what to send: either ids, or --since.")
    profile = cli.stored_profile("the queue")
    seqs = app.to_resend(profile, names or [], since)
    if seqs and not dry_run:
        cli.out.confirm(f"Send {counted(len(seqs), 'transfer')} again?", yes or bool(names))
        with cli.out.progress("Queueing", len(seqs)) as advance:
            app.resend(profile, seqs, advance)
    sentence = f"Queued {counted(len(seqs), 'transfer')} to be sent again from {cli.where}."
    cli.out.done({"transfers": len(seqs), "queued": not dry_run}, sentence, dry_run)
    if policy.load(profile.db).awaits_comparison:
        cli.out.warn(
            "The profile was restored, and your app may know of later rulings, so it may drop these as repeats. "
            "To overrule it, run `wsctl reconcile --against FILE --since TIME`, and then resend."
        )


@group.command("test", "wsctl forwards test")
def test(
    cli: Cli,
    timeout: Annotated[float, duration_option("How long your app may take.", "10s")] = 10,
    all_profiles: AllProfiles = False,
) -> None:
    """Send your app a signed test message. `listen` need not be running."""
    import asyncio

    from wsctl.forwarding import app

    def tested(profile: "Profile") -> Iterator[Tested]:
        message_id, answer = asyncio.run(app.send_test(profile, timeout))
        yield Tested(message_id, answer.succeeded, answer.status, round(answer.seconds * 1000), profile.name)
        if answer.status is None:
            raise Unavailable(f"Your app did not answer: {answer}.", "Start it, or check the URL.")
        if not answer.succeeded:
            secret = profile.command("keys export forward-secret")
            hint = f"It must answer 2xx to any type of message. Check its secret: `{secret}`."
            raise CheckFailed(f"Your app refused the message: {answer}.", hint, code="refused")

    selected = SelectedProfiles(cli, all_profiles, "the queue")
    if selected.is_several:
        cli.out.rows(Tested, selected.side_by_side(tested), "profile delivered http_status milliseconds id?")
    for record in () if selected.is_several else tested(cli.profile):
        cli.out.record(record)
    selected.raise_failures()


@group.command("rotate-secret", "wsctl forwards rotate-secret --overlap 1h")
def rotate_secret(
    cli: Cli,
    overlap: Annotated[float, duration_option("How long messages are also signed with the old secret.", "1h")] = 3600,
    all_profiles: AllProfiles = False,
    yes: Yes = False,
) -> None:
    """Make a new secret. Messages carry both signatures during the overlap, so your app can switch at any time."""
    from wsctl.forwarding import app

    profiles = cli.several(all_profiles, "a key")
    cli.out.confirm("Your app will refuse every message until it has the new secret. Go on?", yes or overlap > 0)
    app.rotate_secret(profiles, overlap)
    names = [profile.name for profile in profiles]
    expiry = rfc3339(int(clock.now() + overlap))
    sentence = f"Replaced the forward-secret of profile {', '.join(map(str, names))}. The old one signs until {expiry}."
    cli.out.done({"profiles": names, "previous_secret_expires_at": expiry}, sentence)
    cli.out.note(f"Give your app the new secret from `{profiles[0].command('keys export forward-secret')}`.")
