from typing import Annotated

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import Group, provider_group

group = provider_group("pqpa")
recharge = Group("Deposits, as PQPA holds them.")
group.mount("recharge", recharge, "Deposits, as PQPA holds them.")

_FIELDS = {
    "status": "txStatus",
    "amount": "amount",
    "token_symbol": "tokenSymbol",
    "chain_code": "chainCode",
    "address": "address",
    "tx_hash": "txHash",
}


@recharge.command("get", "wsctl pqpa recharge get 9001")
def get(cli: Cli, recharge_id: Annotated[str, typer.Argument(metavar="ID", help="9001, or recharge:9001.")]) -> None:
    """Show one recharge, with the chain and token names that its callback leaves out."""
    from wsctl.providers.api import text
    from wsctl.providers.pqpa.api import PqpaApi

    number = recharge_id.removeprefix("recharge:")
    found, answer = cli.api.require(PqpaApi).recharge(number)
    cli.out.record({"id": number, **{ours: text(found.get(theirs)) for ours, theirs in _FIELDS.items()}, "raw": answer})
