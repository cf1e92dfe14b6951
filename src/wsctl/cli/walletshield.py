from typing import TYPE_CHECKING, Annotated

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import provider_group
from wsctl.cli.options import Limit, Network, network_option
from wsctl.errors import UsageError

if TYPE_CHECKING:
    from wsctl.providers.walletshield.api import WalletShieldApi

group = provider_group("walletshield")
group.mount("subscriptions", "subscriptions:group", "The addresses that are watched.")

RequiredNetwork = Annotated[str, network_option()]
Address = Annotated[str, typer.Option("--address", metavar="ADDRESS", help="The wallet.")]


def walletshield_api(cli: Cli) -> "WalletShieldApi":
    from wsctl.providers.walletshield.api import WalletShieldApi

    return cli.api.require(WalletShieldApi)


def checked_address(network: str, address: str) -> tuple[str, str]:
    from wsctl.providers.walletshield.subscriptions import canonical

    try:
        return canonical(network, address)
    except ValueError as problem:
        raise UsageError(f"{problem}.", code="invalid_address") from None


@group.command("networks", "wsctl walletshield networks")
def networks(cli: Cli) -> None:
    """List the networks of this API key, with their health, lag, contracts and faucets."""
    from wsctl.providers.walletshield.records import NetworkState

    found = walletshield_api(cli).networks()
    cli.out.rows(NetworkState, found, "network health lag contract decimals? faucet error~")
    if cli.out.format == "table" and any(network.health == "idle" for network in found):
        cli.out.note("An idle network is not broken: a subscription wakes it.")


@group.command(
    "balances", "wsctl walletshield balances --network tron-nile --address TD5gsCwxykWsLN9aPrq2TAfNjByuZKYp4E"
)
def balances(cli: Cli, network: RequiredNetwork, address: Address) -> None:
    """Show the last saved USDT balance of a subscribed address."""
    from wsctl.providers.walletshield.records import Balance

    found = walletshield_api(cli).balances(*checked_address(network, address))
    cli.out.rows(Balance, found, "network status amount as_of_block queried_at? consistency? address?")


@group.command("gaps", "wsctl walletshield gaps --network tron-nile")
def gaps(cli: Cli, network: Network = None, limit: Limit = None) -> None:
    """List the blocks that were never scanned, and the subscriptions that each gap touches."""
    from wsctl.providers.walletshield.records import Gap

    api = walletshield_api(cli)
    names = [network.lower()] if network else [state.network for state in api.networks()]
    subscriptions = list(api.subscriptions())
    found = (gap for name in names for gap in api.gaps(name, subscriptions))
    columns = "network from_block through_block created_at? reason? subscriptions~"
    if cli.out.rows(
        Gap, found, columns, limit=limit, empty="No gap is recorded. That does not prove that there is none."
    ):
        cli.out.note("A payment inside a gap has no event. `wsctl chain scan --gaps` looks for those.")
