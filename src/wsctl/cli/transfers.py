from typing import TYPE_CHECKING, Annotated, Literal

import typer
from msgspec import Struct

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import DryRun, Limit, Since, Until, Yes, choice_option
from wsctl.errors import CheckFailed, UsageError
from wsctl.times import rfc3339
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.inbox.states import Transfer

group = Group("Deposits and withdrawals, as the inbox's events tell them.")

COLUMNS = "id state creditable value asset direction network occurred_at? reference? tx_hash? hold~"
TransferId = Annotated[str, typer.Argument(metavar="ID", help="The transfer.")]
Subscription = Annotated[str | None, typer.Option(metavar="ID", help="Which one, if several subscriptions saw it.")]


class Moment(Struct):
    seq: int | None
    event_id: str
    type: str
    stage: str | None
    value: str | None
    state: str
    source: str
    occurred_at: str | None
    received_at: str
    note: str | None


@group.command("list", "wsctl transfers list --tx-hash 0xabc…", "wsctl transfers list --state pending --until 1h")
def list_(
    cli: Cli,
    tx_hash: Annotated[str | None, typer.Option(metavar="HASH", help="In any case, with or without 0x.")] = None,
    address: Annotated[str | None, typer.Option("--address", metavar="ADDRESS", help="The watched wallet.")] = None,
    reference: Annotated[str | None, typer.Option(metavar="TEXT", help="Your reference or order number.")] = None,
    state: Annotated[Literal["pending", "final", "failed", "reverted"] | None, choice_option("Only those so.")] = None,
    held: Annotated[bool, typer.Option("--held", help="Only those on hold.")] = False,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
) -> None:
    """Find transfers, newest first."""
    from wsctl.inbox import queries
    from wsctl.inbox.records import TransferRecord, transfer_record

    profile = cli.stored_profile("transfers")
    found = queries.transfers(
        profile.db,
        tx_hash=tx_hash,
        address=address and address.strip(),
        reference=reference,
        state=state,
        held=held,
        since=since,
        until=until,
        newest_first=True,
    )
    records = (transfer_record(profile.provider.name, transfer) for transfer in found)
    if not cli.out.rows(TransferRecord, records, COLUMNS, limit=limit, empty=None):
        cli.out.note(
            f"The inbox has no such transfer, which does not show that none was made. {queries.freshness(profile.db)}"
        )


@group.command("show", "wsctl transfers show act_123")
def show(cli: Cli, transfer_id: TransferId, subscription: Subscription = None) -> None:
    """Show a transfer and its timeline: when each stage occurred, and when it was first received."""
    from msgspec.structs import asdict

    from wsctl.inbox.records import transfer_record
    from wsctl.inbox.states import spokesman

    found = _find(cli, transfer_id, subscription)
    transfer = spokesman(found)
    timeline = _timeline(cli, transfer)
    record = asdict(transfer_record(cli.provider.name, transfer))
    cli.out.record(record | {"timeline": timeline}, omit=["timeline"])
    if cli.out.format == "table":
        cli.out.write("\n")
        cli.out.rows(Moment, timeline, "seq stage state occurred_at received_at value? source? event_id?")
    if others := ", ".join(f"--subscription {other.subscription_id}" for other in found if other is not transfer):
        cli.out.note(f"Other subscriptions saw it too: {others}.")


@group.command("totals", "wsctl transfers totals --since 2026-10-01 --until 2026-11-01")
def totals(
    cli: Cli,
    since: Since = None,
    until: Until = None,
    testnets: Annotated[bool, typer.Option("--testnets", help="Sum the testnets, not real money.")] = False,
) -> None:
    """Sum final transfers exactly, by network, asset and direction.

    Reversals are summed apart. It exits 1 if a hold or an unknown amount makes a sum incomplete.
    """
    from wsctl.inbox.queries import count_events
    from wsctl.inbox.totals import Total, totals

    db = cli.stored_profile("transfers").db
    found = totals(db, since, until, testnets)
    columns = "network asset direction count final reverted pending_count? held_count? uncreditable_count?"
    empty = "No transfers." if testnets else "No transfers of real money. --testnets sums the others."
    cli.out.rows(Total, found, columns, empty=empty)
    if uncreditable := sum(total.uncreditable_count for total in found):
        cli.out.warn(f"Left out as not creditable: {counted(uncreditable, 'final incoming transfer')}.")
    if quarantined := count_events(db, "quarantined"):
        cli.out.warn(f"Left out: {counted(quarantined, 'quarantined event')}. `wsctl events list --state quarantined`")
    held, unknown = sum(total.held_count for total in found), sum(total.unknown_count for total in found)
    if held or unknown:
        raise CheckFailed(
            f"The sums are incomplete: {counted(held, 'transfer')} on hold, and {unknown} with no known amount.",
            "See `wsctl transfers list --held`." if held else "`wsctl events sync` may bring the amounts.",
            code="incomplete",
        )


@group.command("release", "wsctl transfers release act_123", "wsctl transfers release act_123 --use 812")
def release(
    cli: Cli,
    transfer_id: TransferId,
    subscription: Subscription = None,
    use: Annotated[
        int | None,
        typer.Option(metavar="SEQ", help="Of events that conflict, the true one (default: the first)."),
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Lift a hold, once you have checked the chain."""
    from wsctl.inbox.amend import preview_release, release
    from wsctl.inbox.records import transfer_record
    from wsctl.inbox.states import spokesman

    held = [transfer for transfer in _find(cli, transfer_id, subscription) if transfer.hold]
    if not held:
        raise UsageError(f"{transfer_id} is not on hold.", code="not_held")
    after = preview_release(cli.profile, held, use)
    record = transfer_record(cli.provider.name, spokesman(after))
    if not dry_run:
        verdict = "creditable" if record.creditable else "not creditable"
        outcome = f"{record.state}, {record.value} {record.asset}, {verdict}"
        cli.out.confirm(f"It is held because {held[0].hold}. Release it as {outcome}?", yes)
        release(cli.profile, held, after)
    cli.out.record(record)


def _find(cli: Cli, transfer_id: str, subscription: str | None) -> list["Transfer"]:
    from wsctl.inbox import queries

    db = cli.stored_profile("transfers").db
    found = [t for t in queries.transfers(db, ids=[transfer_id]) if subscription in (None, t.subscription_id)]
    if not found:
        raise CheckFailed(f"The inbox has no transfer {transfer_id}.", queries.freshness(db), code="not_found")
    return found


def _timeline(cli: Cli, transfer: "Transfer") -> list[Moment]:
    from wsctl.inbox import queries
    from wsctl.inbox.amend import read_again
    from wsctl.providers.amounts import readable

    reader, moments = cli.profile.reader(), []
    events = queries.events_of(cli.profile.db, transfer)
    for event in sorted(events, key=lambda event: event.occurred_at or event.received_at):
        stage = read_again(reader, event).stage
        moments.append(
            Moment(
                seq=event.seq,
                event_id=event.event_id,
                type=event.type,
                stage=stage.provider_status if stage else None,
                value=readable(stage.amount, stage.amount_raw) if stage else None,
                state=event.state,
                source=event.source,
                occurred_at=rfc3339(event.occurred_at),
                received_at=rfc3339(event.received_at),
                note=event.note,
            )
        )
    return moments
