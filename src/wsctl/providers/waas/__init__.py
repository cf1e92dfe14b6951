from pathlib import Path

from wsctl.files import read_text
from wsctl.providers.provider import Option, Provider

EVENT_TYPES = (
    "TRANSACTION_CREATED",
    "TRANSACTION_STATUS_UPDATED",
    "WALLET_CREATED",
    "DEPOSIT_REVERSED",
    "MANUAL_DEPOSIT_CREDITED",
    "VAULT_GAS_LOW",
    "WEBHOOK_TEST",
)

TRANSACTION_FIELDS = {
    "amount_raw": "amountRaw",
    "asset": "assetId",
    "network": "networkKey",
    "address": "address",
    "sender": "fromAddress",
    "tx_hash": "txHash",
    "reference": "customerRefId",
    "created_at": "createdAt",
    "updated_at": "updatedAt",
}
"""WaaS documents only `id`, `kind` and `status`. These names are guesses, which `transaction-fields` replaces."""
_FIELD = rf"({'|'.join(TRANSACTION_FIELDS)})=[\w.]+"


def _read_recipe(path: str) -> str:
    from wsctl.providers.recipe import parse_recipe

    parse_recipe(text := read_text(Path(path)))
    return text


class Waas(Provider):
    name = "waas"
    title = "WaaS"
    marker_headers = ("x-waas-signature", "x-waas-timestamp", "x-waas-event-id", "x-waas-event-type")
    variables = {
        "base-url": "WAAS_BASE_URL",
        "api-key": "WAAS_API_KEY",
        "api-secret": "WAAS_API_SECRET",
        "auth-recipe": "WAAS_AUTH_RECIPE",
        "tenant-id": "WAAS_TENANT_ID",
        "webhook-key": "WAAS_WEBHOOK_PUBLIC_KEY_HEX",
    }
    needs_to_manage = ("base-url", "auth-recipe", "api-key", "api-secret")
    needs_to_receive = ("tenant-id", "webhook-key")
    options = {
        "tenant-id": Option("your tenant; events of any other are refused", field="tenant_id", placeholder="ID"),
        "auth-recipe": Option(
            "a TOML file that says how requests are signed", field="auth_recipe", placeholder="FILE", load=_read_recipe
        ),
        "status-map": Option(
            "what undocumented statuses mean, such as FAILED=failed,REJECTED=failed",
            r"\w+=(pending|final|failed|reverted)(, ?\w+=(pending|final|failed|reverted))*",
            decides=True,
        ),
        "transaction-fields": Option(
            f"where a transaction has its fields, as NAME=PATH,… for any of {', '.join(TRANSACTION_FIELDS)}",
            rf"{_FIELD}(, ?{_FIELD})*",
            decides=True,
        ),
        "transactions-items": Option("dotted path of the rows in a page of transactions (default: items)"),
        "transactions-page-param": Option("query parameter for the next page, by default the last id as `before`"),
        "transactions-cursor": Option("dotted path of a cursor in each page, which that parameter takes instead"),
        "transactions-first-page": Option("0 or 1, if that parameter takes a page number instead", "[01]"),
        "transaction-object": Option("dotted path of the transaction in the answer for one (default: all of it)"),
    }
    lacks = {
        "secret_rotation": "WaaS signs with its platform key. See `wsctl waas public-key`.",
        "coverage_gaps": "It records no gaps in its coverage. Scan a period with --since.",
        "test_options": "A WaaS test event has no network or scenario. Leave the option out.",
    }
    pause_warning = "Events raised while it is paused are never delivered. `wsctl events sync` finds transactions."
    unchecked = {"collection gaps": "WaaS does not report gaps in its own chain scanning."}


PROVIDER = Waas()
