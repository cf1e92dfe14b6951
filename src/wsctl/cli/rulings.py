"""The commands of `transfers` with which a person decides."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import command
from wsctl.cli.options import DryRun, Reason, Yes, choice_option, time_option
from wsctl.cli.transfers import HoldCode, Subscription
from wsctl.errors import UsageError
from wsctl.providers.amounts import in_words, readable, sums
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.inbox.rulings import Plan
    from wsctl.money.model import Transfer
    from wsctl.money.rulings import Effect, RulingRequest

_VERBS = {"hold": "Held", "release": "Released", "reject": "Rejected"}
Names = Annotated[list[str] | None, typer.Argument(metavar="ID", help="Transfers' ids or credit keys.")]
ByHold = Annotated[HoldCode | None, choice_option("Every transfer that has this hold, and no other.", "--hold")]
RequiredReason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit log.")]


@command("wsctl transfers hold act_123 --reason 'Compliance review'")
def hold(
    cli: Cli,
    reason: RequiredReason,
    names: Names = None,
    code: ByHold = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Keep transfers from being credited until someone releases them. A credit is taken back."""
    from wsctl.money.rulings import RulingRequest

    requests = _requests(cli, RulingRequest("hold", "", reason, only_hold=code), names)
    _rule(cli, requests, dry_run, lambda _: "", yes or _is_about_one(requests))


@command(
    "wsctl transfers release act_123 --reason 'Seen on the chain'",
    "wsctl transfers release --hold unannounced --reason 'The provider was down'",
)
def release(
    cli: Cli,
    names: Names = None,
    code: ByHold = None,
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
    """Lift transfers' holds, settle their disputes for the credit, or end their wait for the chain.

    The chain is asked first, and what it contradicts cannot be released. New evidence can hold a transfer again.
    """
    from wsctl.chains.checking import check_now
    from wsctl.inbox.history import find_transfers, one_to_show
    from wsctl.inbox.records import transfer_record
    from wsctl.money.rulings import RulingRequest
    from wsctl.providers.records import checked_reference

    def question(effect: "Effect") -> str:
        return f"Release it as {effect.after.state}, {_worth(effect.after)}, {_verdict(effect.after)}?"

    try:
        reference = checked_reference(reference and reference.strip())
    except ValueError as problem:
        raise UsageError(f"--reference: {problem}.") from None
    if (code or len(names or ()) > 1) and (subscription or use is not None or separate or (code and reference)):
        raise UsageError("--subscription, --use and --separate need a single id, and --reference needs ids.")
    requests = _requests(cli, RulingRequest("release", "", reason, subscription, use, reference, separate, code), names)
    checked = [] if dry_run else check_now(cli.profile, [request.name for request in requests], cli.trace)
    found = {name: one_to_show(find_transfers(cli.profile, name)) for name in checked if not (reference or use)}
    settled = {name: transfer for name, transfer in found.items() if transfer.creditable and not transfer.disputes}
    if settled and _is_about_one(requests):
        [transfer] = settled.values()
        sentence = f"Checked {transfer.id} ({_worth(transfer)}) in {cli.where}. It needs no release: the chain agrees."
        cli.out.done(transfer_record(cli.profile, transfer), sentence)
        return
    if settled:
        cli.out.note(f"The chain agrees with {len(settled)} of them, which need no release.")
    _rule(cli, [r for r in requests if r.name not in settled], dry_run, question, yes, many=not _is_about_one(requests))


@command(
    "wsctl transfers reject act_123 --reason 'Fake token'", "wsctl transfers reject --hold wrong_token --reason Fake"
)
def reject(
    cli: Cli,
    reason: RequiredReason,
    names: Names = None,
    code: ByHold = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Refuse transfers for good. A credit is taken back, and it no longer counts in totals or alarms."""
    from wsctl.money.rulings import RulingRequest

    def question(effect: "Effect") -> str:
        warning = " It is credited, so your app must take it back." * effect.before.creditable
        return f"This cannot be undone.{warning} Reject {_worth(effect.before)}?"

    _rule(cli, _requests(cli, RulingRequest("reject", "", reason, only_hold=code), names), dry_run, question, yes)


@command("wsctl transfers restate act_123", "wsctl transfers restate --since 2026-10-01 --reason 'Wrong decimals'")
def restate(
    cli: Cli,
    names: Names = None,
    since: Annotated[float | None, time_option("Restate every credit of a deposit since then.")] = None,
    reason: Reason = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Apply today's assets, addresses and settings to past credits.

    It shows each difference and the totals, and asks. Each credit that differs gets a reversal and a new credit.
    """
    from wsctl.inbox import restating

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


def _requests(cli: Cli, request: "RulingRequest", names: list[str] | None) -> list["RulingRequest"]:
    from wsctl.inbox.repository import transfers

    if bool(names) == bool(request.only_hold):
        raise UsageError(f"Say what to {request.action}: either ids, or --hold CODE.")
    db = cli.stored_profile("transfers").db
    names = names or [transfer.credit_key for transfer in transfers.find(db, hold=request.only_hold)]
    return [request._replace(name=name) for name in dict.fromkeys(names)]


def _is_about_one(requests: list["RulingRequest"]) -> bool:
    return len(requests) == 1 and not requests[0].only_hold


def _rule(
    cli: Cli,
    requests: list["RulingRequest"],
    dry_run: bool,
    question: Callable[["Effect"], str],
    yes: bool,
    many: bool = False,
) -> None:
    """Shows what the rulings would do, asks, stores them, and reports the outcome.

    `question` words the prompt for a single transfer. For several, the prompt is a summary.
    """
    from wsctl.forwarding.app import unsent_history
    from wsctl.inbox.records import TransferRecord, transfer_record
    from wsctl.inbox.redecide import decide_marked
    from wsctl.inbox.rulings import rule

    def agree(plan: "Plan") -> bool:
        asked = _show_plan(cli, plan, requests[0].action) if many else question(_show_holds(cli, plan.effects[0]))
        if plan.effects and not dry_run:
            cli.out.confirm(asked, yes)
        return bool(plan.effects) and not dry_run

    profile, many = cli.profile, many or not _is_about_one(requests)
    effects = rule(profile, requests, agree).effects if requests else []
    decide_marked(profile, cli.out.progress)
    records = [transfer_record(profile, effect.after) for effect in effects]
    if many and cli.out.format != "table":
        cli.out.rows(TransferRecord, records, "")
    elif not any(effect.rulings for effect in effects):
        why = "that hold is there already" if effects else "no transfer is left to rule on"
        cli.out.done(records[0] if records else {}, f"Changed nothing in {cli.where}: {why}.", dry_run)
    else:
        verb, after = _VERBS[requests[0].action], effects[0].after
        what = f"{counted(len(effects), 'transfer')} ({_total(effects)})" if many else f"{after.id} ({_worth(after)})"
        creditable = sum(effect.after.creditable for effect in effects)
        outcome = f"It {'would be' if dry_run else 'is now'} {_verdict(after)}."
        outcome = f"That leaves {creditable} of them creditable." if many else outcome
        cli.out.done(records[0], f"{verb} {what} in {cli.where}. {outcome}", dry_run)
    if old := [] if dry_run else unsent_history(profile, [effect.after for effect in effects]):
        subject = f"{len(old)} of them are" if many else "It is"
        resend = f"wsctl forwards resend {shlex.join(old[:20])}"
        cli.out.warn(f"{subject} older than forwarding, so your app is not told. If it has no such credit: `{resend}`")


def _show_holds(cli: Cli, effect: "Effect") -> "Effect":
    for hold in effect.holds:
        cli.out.note(f"{'Disputed' if hold in effect.before.disputes else 'Held'} as {hold.code}: {hold.detail}.")
    return effect


def _show_plan(cli: Cli, plan: "Plan", action: str) -> str:
    """Says what a ruling on many comes to, and returns the question to ask."""
    from wsctl.grouping import grouped

    for why, names in grouped(plan.left_out, lambda name: plan.left_out[name].message).items():
        cli.out.warn(f"Left out {counted(len(names), 'transfer')}, such as {names[0]}. {why}")
    for codes, some in grouped(plan.effects, lambda e: " and ".join(sorted({h.code for h in e.holds}))).items():
        cli.out.note(f"{counted(len(some), 'transfer')}, {_total(some)}: {codes or 'not held'}.")
    if action == "release" and (unnamed := sum(not effect.after.reference for effect in plan.effects)):
        cli.out.warn(f"For {unnamed} of them no customer is known, so your app gets only the address.")
    credited = sum(effect.before.creditable for effect in plan.effects) if action != "release" else 0
    warning = "This cannot be undone. " * (
        action == "reject"
    ) + f"It takes back {counted(credited, 'credit')}. " * bool(credited)
    return f"{warning}{action.capitalize()} {counted(len(plan.effects), 'transfer')}, {_total(plan.effects)}?"


def _total(effects: list["Effect"]) -> str:
    return in_words(sums((e.after.amount, e.after.symbol or e.after.asset) for e in effects))


def _worth(transfer: "Transfer") -> str:
    amount = readable(transfer.amount, transfer.amount_raw) or "an unknown amount of"
    customer = f" for {transfer.reference}" if transfer.reference else ""
    return f"{amount} {transfer.symbol or transfer.asset or 'an unknown asset'}{customer}"


def _verdict(transfer: "Transfer") -> str:
    return "creditable" if transfer.creditable else f"not creditable ({transfer.why_not})"
