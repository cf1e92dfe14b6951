import re
from collections.abc import Iterator
from heapq import merge
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from wsctl.addresses import SHORTEST_FRAGMENT, bare_hash, hash_in, is_fragment
from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import Limit, Since, Until, choice_option
from wsctl.cli.selection import AllProfiles, SelectedProfiles
from wsctl.cli.table import Derived, shortened
from wsctl.errors import CheckFailed, UsageError
from wsctl.providers.amounts import readable
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.inbox.records import TransferRecord
    from wsctl.profile.profile import Profile

group = Group("Deposits and withdrawals, and whether each may be credited.")

COLUMNS = "id^ reference amount asset when creditable chain_status? paid_to? network? tx_hash? why~"
TransferId = Annotated[str, typer.Argument(metavar="ID", help="The transfer's id, or its credit key.")]
Subscription = Annotated[str | None, typer.Option(metavar="ID", help="Pick one, if several subscriptions saw it.")]
WhyNot = Literal[
    "not_final", "not_a_deposit", "testnet", "dust", "internal", "rejected", "duplicate", "held", "awaiting_chain"
]
HoldCode = Literal[
    "conflict",
    "subscription_stopped",
    "reverted_elsewhere",
    "unreadable_reversal",
    "not_at_provider",
    "manual",
    "reused_id",
    "chain_mismatch",
    "unannounced",
    "not_our_address",
    "wrong_token",
    "inconsistent",
    "unknown_amount",
    "own_sender",
    "mined_twice",
]


def _creditable(transfer: "TransferRecord") -> str:
    is_open_or_void = transfer.why_not == "not_final" and transfer.state != "final"
    if transfer.direction == "out":
        return "no: outgoing"
    if transfer.creditable:
        return "yes: disputed" if transfer.disputes else "yes"
    return f"no: {transfer.state if is_open_or_void else transfer.why_not}"


def _why(transfer: "TransferRecord") -> str | None:
    holds = "; ".join(f"{hold['code']}: {hold['detail']}" for hold in (*transfer.holds, *transfer.disputes))
    return holds or (transfer.chain_detail if transfer.why_not == "awaiting_chain" else None)


DERIVED: Derived = {
    "paid_to": lambda t: None if t.direction == "out" or not t.address else shortened(t.address),
    "amount": lambda transfer: readable(transfer.amount, transfer.amount_raw),
    "asset": lambda transfer: transfer.symbol or transfer.asset,
    "when": lambda transfer: transfer.occurred_at or transfer.first_received_at,
    "creditable": _creditable,
    "why": _why,
}
_EXACT_TIMES: Derived = {  # a transfer's steps may be seconds apart, which "5m ago" would hide
    "time": lambda step: f"{step.at[:10]} {step.at[11:19]}Z",
}


@group.command("list", "wsctl transfers list --tx-hash 0xabc…", "wsctl transfers list --state pending --until 1h")
def list_(
    cli: Cli,
    tx_hash: Annotated[
        str | None, typer.Option(metavar="HASH", help="Only this transaction. Six characters from either end will do.")
    ] = None,
    address: Annotated[
        str | None, typer.Option("--address", metavar="ADDRESS", help="Only this address of yours, or an end of it.")
    ] = None,
    reference: Annotated[str | None, typer.Option(metavar="TEXT", help="Only this customer or order.")] = None,
    state: Annotated[
        Literal["pending", "final", "failed", "reverted"] | None, choice_option("Only transfers in this state.")
    ] = None,
    amount: Annotated[str | None, typer.Option(metavar="DECIMAL", help="Only this amount, in whole tokens.")] = None,
    held: Annotated[bool, typer.Option("--held", help="Only transfers on hold.")] = False,
    hold: Annotated[HoldCode | None, choice_option("Only transfers that have this hold.")] = None,
    disputed: Annotated[bool, typer.Option("--disputed", help="Only credits in dispute.")] = False,
    creditable: Annotated[bool, typer.Option("--creditable", help="Only creditable deposits.")] = False,
    why_not: Annotated[
        WhyNot | None,
        choice_option("Only transfers not creditable for this reason. For pending, failed or reverted, use --state."),
    ] = None,
    not_forwarded: Annotated[
        bool, typer.Option("--not-forwarded", help="Only creditable deposits that your app was never told of.")
    ] = False,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    all_profiles: AllProfiles = False,
) -> None:
    """Find transfers, newest first."""
    from wsctl.inbox.history import freshness
    from wsctl.inbox.records import TransferRecord, transfer_record
    from wsctl.inbox.repository import transfers

    def found_in(profile: "Profile", amount: str | None) -> Iterator[tuple[float, TransferRecord]]:
        found = transfers.find(
            profile.db,
            tx_hash=tx_hash and (hash_in(tx_hash) or tx_hash),
            address=address and address.strip(),
            reference=reference,
            state=state,
            amount=amount,
            held=held,
            hold=hold,
            disputed=disputed,
            creditable=creditable,
            why_not=why_not,
            untold=not_forwarded,
            since=since,
            until=until,
            newest_first=True,
        )
        for transfer in found:
            for column, matches in matched.items():
                matches.add(bare_hash(getattr(transfer, column)))
            yield transfer.moment, transfer_record(profile, transfer)

    if amount and not re.fullmatch(r"(0|[1-9][0-9]*)(\.[0-9]+)?", amount):
        raise UsageError("--amount is in whole tokens, with a point and no separators, such as 1250.5.")
    given = {"tx_hash": tx_hash or "", "address": address or ""}
    matched = {column: set[str]() for column, text in given.items() if is_fragment(text)}
    selected = SelectedProfiles(cli, all_profiles, "transfers")
    each = [found_in(profile, amount) for profile in selected.profiles]
    records = map(itemgetter(1), merge(*each, key=itemgetter(0), reverse=True))
    if not cli.out.rows(TransferRecord, records, selected.columns(COLUMNS), limit=limit, empty=None, derived=DERIVED):
        if any(0 < len(text.strip()) < SHORTEST_FRAGMENT for text in given.values()):
            raise UsageError(f"A part of a hash or an address needs {SHORTEST_FRAGMENT} characters or more.")
        but_for_amount = (record for profile in selected.profiles for _, record in found_in(profile, None))
        if amount and (tx_hash or address or reference) and (near := [*islice(but_for_amount, 3)]):
            others = ", ".join(f"{record.id} ({record.amount})" for record in near)
            cli.out.note(
                f"None has exactly that amount, which may be rounded. These match the other filters: {others}."
            )
        elif tx_hash or address or reference or amount:
            sync = "`wsctl events sync --all` asks them." if selected.is_several else freshness(cli.profile.db)
            part = " A part must be the start or the end." * bool(matched)
            cli.out.note(f"The inbox has no such transfer.{part} The provider may still have one. {sync}")
        else:
            what = (
                "is on hold" if held else f"is held as {hold}" if hold else "is in dispute" if disputed else "matches"
            )
            cli.out.note(f"No transfer {what}{' in that period' * bool(since or until)}.")
        if not selected.is_several and len(cli.home.names()) > 1:
            cli.out.note(f"Only {cli.where} was searched. --all searches every one.")
    for column, matches in matched.items():
        if len(matches) > 1:
            cli.out.warn(f"{len(matches)} different values of {column} start or end like that. Check the whole one.")
    selected.raise_failures()


@group.command("show", "wsctl transfers show act_123")
def show(
    cli: Cli, transfer_id: TransferId, subscription: Subscription = None, all_profiles: AllProfiles = False
) -> None:
    """Show a transfer and its whole story: events, verdicts, rulings, ledger entries, and what your app was told."""
    from msgspec.structs import asdict

    from wsctl.inbox import history, story
    from wsctl.inbox.records import transfer_record
    from wsctl.inbox.repository.transfers import named

    selected = SelectedProfiles(cli, all_profiles, "transfers")
    if not (having := [profile for profile in selected.profiles if named(profile.db, transfer_id)]):
        selected.raise_failures()
        if selected.is_several:
            hint = "To search by a part of a hash or an address: `wsctl transfers list --all --tx-hash PART`"
            raise CheckFailed(f"None of these profiles has a transfer {transfer_id}.", hint, code="not_found")
    profile, *other_profiles = having or selected.profiles
    found = history.find_transfers(profile, transfer_id, subscription)
    transfer = history.one_to_show(found)
    timeline, rulings = history.timeline(profile.db, transfer), history.rulings_on(profile.db, transfer)
    record = asdict(transfer_record(profile, transfer))
    steps = story.story_of(profile.db, transfer)
    if cli.out.format != "table":
        cli.out.record(record | {"timeline": timeline, "rulings": rulings, "story": steps})
    else:
        _show_record(cli, record)
        cli.out.write("\n")
        cli.out.rows(story.Step, steps, "time kind what~", derived=_EXACT_TIMES)
    if transfer.duplicate_of:
        cli.out.note(f"This money is credited under the key {transfer.duplicate_of}.")
    if others := [f"--subscription {other.subscription_id}" for other in found if other is not transfer]:
        more = f" and {len(others) - 5} more" if len(others) > 5 else ""
        cli.out.note(f"Other subscriptions saw it too: {', '.join(others[:5])}{more}.")
    if having and other_profiles:
        cli.out.note(f"Other profiles have this id too: {', '.join(f'-p {other.name}' for other in other_profiles)}.")
    selected.raise_failures()


@group.command("totals", "wsctl transfers totals --since 2026-10-01 --until 2026-11-01")
def totals(
    cli: Cli,
    since: Since = None,
    until: Until = None,
    testnets: Annotated[bool, typer.Option("--testnets", help="Sum test money instead of real money.")] = False,
    by: Annotated[Literal["reference", "address", "day"] | None, choice_option("Split each sum. Days are UTC.")] = None,
    all_profiles: AllProfiles = False,
) -> None:
    """Sum final transfers exactly, by network, asset and direction. Across profiles, by chain and symbol.

    Reversals are summed apart. It exits 1 if a hold or an unknown amount makes a sum incomplete.
    """
    from wsctl.books.totals import Total, totals
    from wsctl.inbox.overlap import refuse_doubles
    from wsctl.inbox.repository.events import count_quarantined

    selected = SelectedProfiles(cli, all_profiles, "transfers")
    found = totals(selected.profiles, since, until, testnets, by)
    money = "chain symbol profile? network? asset?" if selected.is_several else "network asset"
    columns = f"{by or ''} {money} direction count final reverted pending_count? held_count? uncreditable_count?"
    empty = "No transfers." if testnets else "No transfers of real money. --testnets sums the others."
    cli.out.rows(Total, found, columns, empty=empty)
    if pending := sum(total.pending_count for total in found):
        cli.out.note(f"Left out as still pending: {counted(pending, 'transfer')}.")
    if uncreditable := sum(total.uncreditable_count for total in found):
        cli.out.warn(f"Left out as not creditable: {counted(uncreditable, 'final incoming transfer')}.")
    if quarantined := sum(count_quarantined(profile.db) for profile in selected.profiles):
        cli.out.warn(f"Left out: {counted(quarantined, 'quarantined event')}. `wsctl events list --state quarantined`")
    selected.raise_failures()
    refuse_doubles(selected.profiles, since)
    held, unknown = sum(total.held_count for total in found), sum(total.unknown_count for total in found)
    if held or unknown:
        causes = {"on hold": held, "with no known amount": unknown}
        lacking = ", and ".join(f"{counted(count, 'transfer')} {cause}" for cause, count in causes.items() if count)
        raise CheckFailed(
            f"The sums are incomplete: {lacking}.",
            "See `wsctl transfers list --held`." if held else "`wsctl events sync` may bring the amounts.",
            code="incomplete",
        )


def _show_record(cli: Cli, record: dict[str, Any]) -> None:
    """With each hold and dispute on a line of its own, and without the fields that are empty or only repeat a hold."""
    lines = {
        f"{kind} {number}": f"{hold['code']}: {hold['detail']}"
        for kind in ("hold", "dispute")
        for number, hold in enumerate(record[f"{kind}s"], 1)
    }
    repeated = [None, *(hold["detail"] for hold in record["holds"])]
    omit = ["holds", "disputes", *(name for name, value in record.items() if value in repeated)]
    cli.out.record(record | lines, omit=omit + ["taken_back"] * (not record["taken_back"]))


group.mount("hold", "rulings:hold", "Keep transfers from being credited.")
group.mount("release", "rulings:release", "Lift holds, settle disputes, or end a wait for the chain.")
group.mount("reject", "rulings:reject", "Refuse transfers for good.")
group.mount("restate", "rulings:restate", "Apply today's settings to past credits.")
