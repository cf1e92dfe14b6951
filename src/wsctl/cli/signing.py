"""The options and choices of the commands that play a provider."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wsctl.cli.context import Cli
from wsctl.errors import UsageError
from wsctl.providers.provider import Provider
from wsctl.urls import check_url, is_loopback

if TYPE_CHECKING:
    from wsctl.offline.signer import Signer
    from wsctl.providers.fixtures import EventSpec

KeyId = Annotated[str | None, typer.Option(metavar="ID", help="The key id to sign under.")]
SignedPath = Annotated[str | None, typer.Option(metavar="PATH", help="PQPA: the path to sign (default: the URL's).")]
TenantId = Annotated[str | None, typer.Option(metavar="ID", help="WaaS: the tenant (default: the profile's).")]
LiveKey = Annotated[bool, typer.Option("--live-key", help="Sign what could move money with the profile's real key.")]
Address = Annotated[str | None, typer.Option("--address", metavar="ADDRESS", help="The address that is paid.")]
Reference = Annotated[
    str | None, typer.Option(metavar="TEXT", help="WaaS's customer, or WalletShield's client_reference.")
]
Decimals = Annotated[
    int | None, typer.Option(min=1, max=36, metavar="N", help="WaaS and PQPA: the token's decimals (default: 6).")
]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="PATH=VALUE", help="Edit a field of the events. Repeatable.")
]
Remote = Annotated[bool, typer.Option("--yes", "-y", help="Allow a target beyond loopback.")]


def check_target(url: str, option: str, yes: bool) -> None:
    if not is_loopback(check_url(url, option)) and not yes:
        raise UsageError(f"{url} is beyond loopback.", "Pass --yes to send to it.", code="confirmation_required")


def signer_for(cli: Cli, provider: Provider, key_file: Path | None, key_id: str | None, live: bool = False) -> "Signer":
    from wsctl.offline.signer import Signer

    if key_file:
        signer = Signer(provider, cli.keys_in(key_file), key_id)
    else:
        profile = cli.profile_with_keys(provider)
        signer = Signer(provider, [*profile.keys.webhook_keys().values()], key_id, profile, live)
    signer.sign(b"", signer.key_for(b"", authentic=True), "/")  # a public key cannot sign: say so now
    return signer


def spec_for(cli: Cli, provider: Provider, tenant_id: str | None, **given: Any) -> "EventSpec":
    """`given` are fields of `EventSpec`, with None for an option that was left out."""
    from wsctl.providers.fixtures import EventSpec

    if provider.scheme.shared_between_tenants and not tenant_id and (profile := cli.profile_of(provider)):
        tenant_id, given["options"] = profile.settings.tenant_id, profile.settings.options
    fields: dict[str, Any] = given | {"tenant_id": tenant_id}
    return EventSpec(**{name: value for name, value in fields.items() if value is not None})
