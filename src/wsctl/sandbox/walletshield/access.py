"""What each API key may do."""

from wsctl.providers.walletshield.networks import NETWORKS, canonical_address
from wsctl.sandbox.web import ApiError, ApiRequest, invalid

API_KEY, READ_ONLY_KEY, TESTNET_KEY = "ws_example_key", "ws_example_read_only_key", "ws_example_testnet_key"
_NETWORKS_OF = {
    API_KEY: tuple(NETWORKS),
    READ_ONLY_KEY: tuple(NETWORKS),
    TESTNET_KEY: tuple(name for name, network in NETWORKS.items() if network.testnet),
}


def _key(call: ApiRequest) -> str:
    scheme, _, key = call.headers.get("authorization", "").partition(" ")
    return key if scheme.lower() == "bearer" else ""


def authenticate(call: ApiRequest) -> None:
    if _key(call) not in _NETWORKS_OF:
        raise ApiError(401, "invalid_api_key", "The API key is missing or not known.")
    if call.method != "GET" and _key(call) == READ_ONLY_KEY:
        raise ApiError(403, "insufficient_scope", "This API key has no write scope.")


def networks_of(call: ApiRequest) -> tuple[str, ...]:
    return _NETWORKS_OF[_key(call)]


def known_network(network: str) -> str:
    if network not in NETWORKS:
        raise invalid(f"There is no network {network!r:.100}. There are: {', '.join(NETWORKS)}.")
    return network


def check_network(call: ApiRequest, network: str | None) -> None:
    if network is not None and known_network(network) not in networks_of(call):
        raise ApiError(403, "network_not_allowed", "This API key may not use that network.", network=network)


def check_asset(asset: str) -> None:
    if asset != "USDT":
        raise ApiError(422, "unsupported_asset", "The only asset is USDT.")


def wallet(network: str, address: str) -> str:
    try:
        return canonical_address(network, address)
    except ValueError as problem:
        raise ApiError(422, "invalid_address", f"That is not an address on {network}: {problem}.") from None
