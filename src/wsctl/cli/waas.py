from typing import TYPE_CHECKING, Annotated

import typer
from msgspec import Struct

from wsctl.cli.context import Cli
from wsctl.cli.group import Group, provider_group
from wsctl.cli.options import Limit, Since, Until
from wsctl.times import within, zoned_time

if TYPE_CHECKING:
    from wsctl.providers.waas.api import WaasApi

group = provider_group("waas")
transactions = Group("Deposits, withdrawals and internal transfers, as WaaS holds them.")
group.mount("transactions", transactions, "Transactions, as WaaS holds them.")


class EventType(Struct):
    type: str


def _api(cli: Cli) -> "WaasApi":
    from wsctl.providers.waas.api import WaasApi

    return cli.api.require(WaasApi)


@group.command("event-types", "wsctl waas event-types")
def event_types(cli: Cli) -> None:
    """List the event types. This needs no credentials."""
    cli.out.rows(EventType, map(EventType, _api(cli).event_types()), "type")


@group.command("public-key", "wsctl waas public-key")
def public_key(cli: Cli) -> None:
    """Fetch the platform's public key, and pin it in the profile.

    Another key under a pinned id is an error, not an update.
    """
    [key] = _api(cli).platform_keys()
    cli.profile.keys.add(key)
    is_pinned = cli.profile.name is not None
    sentence = f"{'Pinned' if is_pinned else 'Fetched'} the key {key.id} for {cli.where}: {key.secret}"
    cli.out.done({"key_id": key.id, "public_key": key.secret, "pinned": is_pinned}, sentence)


@transactions.command("list", "wsctl waas transactions list --since 24h --status completed")
def list_transactions(
    cli: Cli,
    since: Since = None,
    until: Until = None,
    kind: Annotated[str | None, typer.Option("--kind", metavar="KIND", help="Such as DEPOSIT.")] = None,
    status: Annotated[str | None, typer.Option("--status", metavar="STATUS", help="Such as COMPLETED.")] = None,
    limit: Limit = None,
) -> None:
    """List transactions by their time of creation."""
    from wsctl.providers.waas.api import Transaction

    rows = (
        row
        for row in _api(cli).transactions(since)
        if within(zoned_time(row.created_at), since, until)
        and (not kind or kind.upper() == row.kind)
        and (not status or status.upper() == row.status)
    )
    cli.out.rows(Transaction, rows, "id kind status amount_raw asset? created_at? network? tx_hash?", limit=limit)


@transactions.command("show", "wsctl waas transactions show 0192a4c9-2f00-7aaa-8bbb-ccccdddd0001")
def show_transaction(cli: Cli, transaction_id: Annotated[str, typer.Argument(metavar="ID", help="Its id.")]) -> None:
    """Show one transaction."""
    cli.out.record(_api(cli).transaction(transaction_id), omit=())


@group.command("balances", "wsctl waas balances customer-42")
def balances(cli: Cli, customer: Annotated[str, typer.Argument(help="The customerRefId.")]) -> None:
    """Show a customer's balances, as WaaS gives them: their form is not documented."""
    cli.out.record({"customer_ref_id": customer, "raw": _api(cli).balances(customer)}, omit=())
