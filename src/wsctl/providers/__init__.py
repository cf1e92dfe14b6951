"""Everything that differs between providers, behind one interface."""

from collections.abc import Mapping

from wsctl.providers import pqpa, waas, walletshield
from wsctl.providers.provider import Provider

PROVIDERS: dict[str, Provider] = {p.name: p for p in (waas.PROVIDER, pqpa.PROVIDER, walletshield.PROVIDER)}


def recognise(headers: Mapping[str, str]) -> Provider | None:
    """The provider that sent these lower-cased headers.

    Any two of its `marker_headers` suffice, so that a webhook that has lost its signature header is still recognised,
    and the loss can be reported.
    """
    for provider in PROVIDERS.values():
        if all(name in headers for name in provider.marker_headers[:2]):
            return provider
    return next((p for p in PROVIDERS.values() if sum(name in headers for name in p.marker_headers) >= 2), None)
