from typing import Annotated

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import DryRun, Reason, Yes, network_names, offer

group = Group("Describe the provider's tokens: their chain, contract, decimals and smallest deposit.")

Network = Annotated[
    str,
    typer.Argument(
        autocompletion=offer(network_names), help="As `transfers list` shows it, or '*' for events that name none."
    ),
]
AssetName = Annotated[str, typer.Argument(help="As `transfers list` shows it, such as USDT or token:50.")]


@group.command("list", "wsctl assets list")
def list_(cli: Cli) -> None:
    """List the assets, the built-in ones too."""
    from wsctl.inbox.policy.assets import AssetRecord, listed

    columns = "network asset decimals min_amount contract trust_provider chain? symbol? testnet? built_in?"
    cli.out.rows(AssetRecord, listed(cli.profile), columns, empty="No assets yet: see `wsctl assets set --help`.")


@group.command(
    "set",
    "wsctl assets set bsc-mainnet USDT --min-amount 1",
    "wsctl assets set chain:11 token:50 --chain bsc-mainnet --symbol USDT --decimals 18 --trust-provider",
)
def set_(
    cli: Cli,
    network: Network,
    asset: AssetName,
    chain: Annotated[str | None, typer.Option(metavar="NAME", help="Its chain, such as bsc-mainnet.")] = None,
    symbol: Annotated[str | None, typer.Option(metavar="TEXT", help="What you call it, such as USDT.")] = None,
    contract: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A deposit in another contract is held.")
    ] = None,
    decimals: Annotated[
        int | None, typer.Option(min=0, max=78, metavar="N", help="The token's number of decimals.")
    ] = None,
    min_amount: Annotated[
        str | None, typer.Option(metavar="DECIMAL", help="A smaller deposit is dust, and not creditable.")
    ] = None,
    testnet: Annotated[bool | None, typer.Option(help="Whether it is test money.", show_default=False)] = None,
    trust_provider: Annotated[
        bool | None,
        typer.Option(help="Credit it on the provider's word. A native coin needs this.", show_default=False),
    ] = None,
    reason: Reason = None,
) -> None:
    """Describe an asset. Options that you leave out keep their values.

    It applies to deposits that are not credited yet. To apply it to past credits, use `transfers restate`.
    """
    from wsctl.chains.nodes import decimals_of
    from wsctl.inbox.policy.assets import set_asset
    from wsctl.providers.provider import Asset

    def check_decimals(asset: Asset) -> int | None:
        if (found := decimals_of(profile, asset, cli.trace)) is None and asset.decimals is not None:
            cli.out.warn(
                f"No node could confirm that it has {asset.decimals} decimals. If not, every amount will be wrong."
            )
        return found

    profile = cli.stored_profile("assets")
    given = Asset(network, asset, chain, symbol, contract, decimals, min_amount, testnet, trust_provider)
    record = set_asset(profile, given, reason, check_decimals)
    cli.decide_again(record, f"Set {record.asset} on {record.network} in {cli.where}.")
    if record.network == "*":
        cli.out.note("It serves only events that name no network.")


@group.command("remove", "wsctl assets remove chain:11 token:50")
def remove(
    cli: Cli, network: Network, asset: AssetName, reason: Reason = None, dry_run: DryRun = False, yes: Yes = False
) -> None:
    """Forget what you have set for an asset. What is built in stays."""
    from wsctl.inbox.policy.assets import remove_asset, stored_entry

    profile = cli.stored_profile("assets")
    entry = stored_entry(profile, network, asset)
    if not dry_run:
        cli.out.confirm(f"Forget {entry.asset} on {entry.network}? Its past credits stand.", yes)
        remove_asset(profile, entry, reason)
    record = {"network": entry.network, "asset": entry.asset, "removed": not dry_run}
    cli.decide_again(record, f"Removed {entry.asset} on {entry.network} from {cli.where}.", dry_run)
