from wsctl.providers.provider import CREDIT_CONFIRMED, Asset, Option, Provider
from wsctl.providers.walletshield.networks import NETWORKS


class WalletShield(Provider):
    name = "walletshield"
    title = "WalletShield"
    base_url = "https://webhook.walletshield.ai"
    marker_headers = ("x-ws-signature", "x-ws-timestamp", "x-ws-key-id", "x-ws-event-id", "x-ws-delivery-id")
    variables = {"base-url": "WS_WEBHOOK_BASE_URL", "api-key": "WS_WEBHOOK_API_KEY"}
    needs_to_manage = ("base-url", "api-key")
    needs_to_receive = ("webhook-key",)
    networks = NETWORKS.keys()
    assets = [
        Asset(name, "USDT", name, "USDT", network.contract, network.decimals, None, network.testnet)
        for name, network in NETWORKS.items()
    ]
    options = {
        CREDIT_CONFIRMED: Option(
            "whether `confirmed`, from the confirmations policy, is creditable (default: false)",
            "true|false",
            decides=True,
        ),
    }
    lacks = {"event_filter": "Subscriptions choose what is sent: `wsctl walletshield subscriptions create`."}
    pause_warning = "Deliveries that wait over 60 minutes are not sent. `wsctl events sync` fetches their events."
    unchecked = {"old events": "WalletShield's feed reaches back only 90 days."}


PROVIDER = WalletShield()
