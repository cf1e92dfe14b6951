"""The options and choices of the commands that play a provider."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wsctl.cli.context import Cli
from wsctl.errors import UsageError
from wsctl.providers.provider import Provider
from wsctl.urls import check_url, is_loopback

if TYPE_CHECKING:
    from wsctl.operations.signer import Signer

KeyId = Annotated[str | None, typer.Option(metavar="ID", help="The key id to sign under.")]
SignedPath = Annotated[str | None, typer.Option(metavar="PATH", help="PQPA: the path to sign (default: the URL's).")]
TenantId = Annotated[str | None, typer.Option(metavar="ID", help="WaaS: the tenant (default: the profile's).")]
Remote = Annotated[bool, typer.Option("--yes", "-y", help="Allow a target beyond loopback.")]


def check_target(url: str, option: str, yes: bool) -> None:
    if not is_loopback(check_url(url, option)) and not yes:
        raise UsageError(f"{url} is beyond loopback.", "Pass --yes to send to it.", code="confirmation_required")


def signer_for(cli: Cli, provider: Provider, key_file: Path | None, key_id: str | None, live: bool = False) -> "Signer":
    from wsctl.operations.signer import Signer

    if key_file:
        signer = Signer(provider, cli.keys_in(key_file), key_id)
    else:
        profile = cli.profile_with_keys(provider)
        signer = Signer(provider, [*profile.keys.webhook_keys().values()], key_id, profile, live)
    signer.sign(b"", signer.key_for(b"", authentic=True), "/")  # a public key cannot sign: say so now
    return signer


def tenant_for(cli: Cli, provider: Provider, given: str | None) -> str:
    from wsctl.providers.fixtures import EXAMPLE_TENANT

    if given or not provider.scheme.shared_between_tenants:
        return given or EXAMPLE_TENANT
    profile = cli.profile_of(provider)
    return (profile and profile.settings.tenant_id) or EXAMPLE_TENANT
