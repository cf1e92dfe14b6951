"""What the operator chooses when the sandbox starts."""

from dataclasses import dataclass

from wsctl.errors import UsageError

WAAS_RECIPE = r"""algorithm = "hmac-sha256"
message = "{method}\n{path_with_query}\n{timestamp}\n{nonce}\n{body_sha256}"
timestamp = "milliseconds"

[headers]
X-Example-Key = "{api_key}"
X-Example-Time = "{timestamp}"
X-Example-Nonce = "{nonce}"
X-Example-Signature = "{signature}"
"""


@dataclass(frozen=True)
class SandboxOptions:
    speed: float = 1
    rate_limit: int = 120
    """Management requests a sandbox minute, for each provider. 0 is no limit."""
    max_subscriptions: int = 100
    """WalletShield's default quota. 0 is no limit."""
    allow_remote_delivery: bool = False
    pqpa_callback: str | None = None
    auth_recipe: str = WAAS_RECIPE
    seed: int | None = None

    def __post_init__(self) -> None:
        if not 0.001 <= self.speed <= 1e9:
            raise UsageError("The speed is a factor from 0.001 to 1000000000.")
