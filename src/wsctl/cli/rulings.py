"""The commands of `transfers` with which a person decides."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import command
from wsctl.cli.options import DryRun, Reason, Yes, time_option
from wsctl.cli.transfers import Subscription, TransferId
from wsctl.errors import UsageError
from wsctl.providers.amounts import readable
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.money.model import Transfer
    from wsctl.money.rulings import Effect, RulingRequest

RequiredReason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit log.")]


@command("wsctl transfers hold act_123 --reason 'Compliance review'")
def hold(cli: Cli, transfer_id: TransferId, reason: RequiredReason, dry_run: DryRun = False) -> None:
    """Keep a transfer from being credited until someone releases it. A credit is taken back."""
    from wsctl.money.rulings import RulingRequest

    _rule(cli, RulingRequest("hold", transfer_id, reason), dry_run, lambda _: "", yes=True)


@command(
    "wsctl transfers release act_123 --reason 'Seen on the chain'",
    "wsctl transfers release bsc-mainnet:0xabc…:0 --reference alice",
)
def release(
    cli: Cli,
    transfer_id: TransferId,
    reason: Reason = None,
    subscription: Subscription = None,
    use: Annotated[
        int | None,
        typer.Option(metavar="SEQ", help="If its events conflict: the one that is right. By default, the one shown."),
    ] = None,
    reference: Annotated[str | None, typer.Option(metavar="TEXT", help="The customer to credit.")] = None,
    separate: Annotated[
        bool, typer.Option("--separate", help="It is another payment than the credit that looks just like it.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Lift a transfer's holds, settle its disputes for the credit, or end its wait for the chain.

    The chain is asked first, and what it contradicts cannot be released. New evidence can hold a transfer again.
    """
    from wsctl.inbox.records import transfer_record
    from wsctl.money.rulings import RulingRequest
    from wsctl.operations.chain.checking import check_now
    from wsctl.providers.records import checked_reference

    def question(effect: "Effect") -> str:
        return f"Release it as {effect.after.state}, {_worth(effect.after)}, {_verdict(effect.after)}?"

    try:
        reference = checked_reference(reference and reference.strip())
    except ValueError as problem:
        raise UsageError(f"--reference: {problem}.") from None
    profile = cli.stored_profile("transfers")
    checked = None if dry_run else check_now(profile, transfer_id, cli.trace)
    if checked and checked.creditable and not (checked.disputes or reference or use):
        sentence = f"Checked {checked.id} ({_worth(checked)}) in {cli.where}. It needs no release: the chain agrees."
        cli.out.done(transfer_record(profile, checked), sentence)
        return
    request = RulingRequest("release", transfer_id, reason, subscription, use, reference, separate)
    _rule(cli, request, dry_run, question, yes)


@command("wsctl transfers reject act_123 --reason 'Fake token'")
def reject(
    cli: Cli, transfer_id: TransferId, reason: RequiredReason, dry_run: DryRun = False, yes: Yes = False
) -> None:
    """Refuse a transfer for good. A credit is taken back, and it no longer counts in totals or alarms."""
    from wsctl.money.rulings import RulingRequest

    def question(effect: "Effect") -> str:
        warning = " It is credited, so your app must take it back." * effect.before.creditable
        return f"This cannot be undone.{warning} Reject {_worth(effect.before)}?"

    _rule(cli, RulingRequest("reject", transfer_id, reason), dry_run, question, yes)


@command("wsctl transfers restate act_123", "wsctl transfers restate --since 2026-10-01 --reason 'Wrong decimals'")
def restate(
    cli: Cli,
    names: Annotated[list[str] | None, typer.Argument(metavar="ID", help="Transfers' ids or credit keys.")] = None,
    since: Annotated[float | None, time_option("Restate every credit of a deposit since then.")] = None,
    reason: Reason = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Apply today's assets, addresses and settings to past credits.

    It shows each difference and the totals, and asks. Each credit that differs gets a reversal and a new credit.
    """
    from wsctl.operations import restating

    if bool(names) == (since is not None):
        raise UsageError("Say what to restate: either ids, or --since.")
    profile = cli.stored_profile("transfers")
    seqs = restating.chosen(profile, names or [], since)
    with cli.out.progress("Comparing credits", len(seqs)) as advance:
        rows = restating.preview(profile, seqs, advance)
    unchanged = f"Nothing to restate: today's settings change none of {counted(len(seqs), 'credit')}."
    derived = {"difference": restating.describe}
    cli.out.rows(restating.Difference, rows, "transfer_id^ difference~", empty=unchanged, derived=derived)
    for symbol, (before, after) in restating.totals(rows).items():
        cli.out.note(f"These credits come to {before} {symbol} now, and to {after} {symbol} afterwards.")
    if rows and not dry_run:
        cli.out.confirm(f"Restate {counted(len(rows), 'credit')}, and tell your app?", yes)
        restating.restate(profile, rows, reason)
        cli.out.note(f"Restated {counted(len(rows), 'credit')} in {cli.where}.")


def _rule(cli: Cli, request: "RulingRequest", dry_run: bool, question: Callable[["Effect"], str], yes: bool) -> None:
    from wsctl.inbox.records import transfer_record
    from wsctl.inbox.redecide import decide_marked
    from wsctl.operations.forwarding import is_history
    from wsctl.operations.rulings import rule

    def agree(effect: "Effect") -> bool:
        for hold in effect.holds:
            cli.out.note(f"{'Disputed' if hold in effect.before.disputes else 'Held'} as {hold.code}: {hold.detail}.")
        if not dry_run:
            cli.out.confirm(question(effect), yes)
        return not dry_run

    profile = cli.stored_profile("transfers")
    after = rule(profile, request, agree).after
    decide_marked(profile, cli.out.progress)
    verb = {"hold": "Held", "release": "Released", "reject": "Rejected"}[request.action]
    outcome = f"It would be {_verdict(after)}." if dry_run else f"It is now {_verdict(after)}."
    cli.out.done(
        transfer_record(profile, after), f"{verb} {after.id} ({_worth(after)}) in {cli.where}. {outcome}", dry_run
    )
    if not dry_run and is_history(profile, after):
        resend = f"wsctl forwards resend {shlex.quote(after.id)}"
        cli.out.warn(
            f"It is older than forwarding, so your app is not told. If the app has not credited it: `{resend}`"
        )


def _worth(transfer: "Transfer") -> str:
    amount = readable(transfer.amount, transfer.amount_raw) or "an unknown amount of"
    customer = f" for {transfer.reference}" if transfer.reference else ""
    return f"{amount} {transfer.symbol or transfer.asset or 'an unknown asset'}{customer}"


def _verdict(transfer: "Transfer") -> str:
    return "creditable" if transfer.creditable else f"not creditable ({transfer.why_not})"
