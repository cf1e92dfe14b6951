"""The sandbox's accounts. Every value here is public, and works nowhere else."""

import base64

from wsctl.providers import PROVIDERS
from wsctl.providers.fixtures import EXAMPLE_TENANT
from wsctl.providers.recipe import parse_recipe

TENANT_ID = EXAMPLE_TENANT
API_KEYS = {"waas": "waas_example_key", "pqpa": "pqpa_example_key", "walletshield": "ws_example_key"}
API_SECRETS = {
    "waas": "waas_example_NOT_A_REAL_SECRET_1",  # 32 bytes, so that it is an Ed25519 seed too
    "pqpa": PROVIDERS["pqpa"].scheme.example_key.secret,
}
WALLETSHIELD_READ_ONLY_KEY = "ws_example_read_only_key"
WALLETSHIELD_TESTNET_KEY = "ws_example_testnet_key"

WAAS_RECIPE = r"""algorithm = "hmac-sha256"
message = "{method}\n{path_with_query}\n{timestamp}\n{nonce}\n{body_sha256}"
timestamp = "milliseconds"

[headers]
X-Example-Key = "{api_key}"
X-Example-Time = "{timestamp}"
X-Example-Nonce = "{nonce}"
X-Example-Signature = "{signature}"
"""

PQPA_OPTIONS = {
    "tasks-route": "GET /sandbox-only/tasks?page={page}",
    "tasks-items": "data.list",
    "tasks-fields": "id=id,status=status,retries=retryTimes,event_id=bizId,http_status=httpStatus,"
    "error=lastError,created_at=createdAt,last_attempt_at=lastAttemptAt,next_attempt_at=nextRetryTime",
    "tasks-delivered": "SUCCESS",
    "attempts-route": "GET /sandbox-only/tasks/{id}/attempts",
    "attempts-items": "data.list",
    "resend-route": "POST /sandbox-only/tasks/{id}/resend",
    "recharge-object": "data",
}
"""The settings that teach a PQPA profile the routes which the sandbox invents."""


def waas_secret(recipe: str = WAAS_RECIPE) -> str:
    """The API secret, written as this recipe reads it."""
    secret = API_SECRETS["waas"]
    spellings = {
        "utf-8": secret,
        "hex": secret.encode().hex(),
        "base64": base64.b64encode(secret.encode()).decode(),
    }
    return spellings[parse_recipe(recipe).key_encoding]


def waas_public_key() -> str:
    scheme = PROVIDERS["waas"].scheme
    return scheme.verifying_secret(scheme.example_key.secret)


def variables(provider: str, url: str, recipe_file: str | None, recipe: str = WAAS_RECIPE) -> dict[str, str]:
    """The environment that points `--provider` at the sandbox at `url`."""
    values = {
        "base-url": f"{url}/{provider}",
        "api-key": API_KEYS[provider],
        "api-secret": waas_secret(recipe) if provider == "waas" else API_SECRETS.get(provider),
        "auth-recipe": recipe_file,
        "tenant-id": TENANT_ID,
        "webhook-key": waas_public_key(),
    }
    names = PROVIDERS[provider].variables
    return {variable: value for name, variable in names.items() if (value := values[name])}
