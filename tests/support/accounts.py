"""The sandbox's credentials, as its page of the manual gives them."""

API_KEYS = {"waas": "waas_example_key", "pqpa": "pqpa_example_key", "walletshield": "ws_example_key"}
API_SECRETS = {"waas": "waas_example_NOT_A_REAL_SECRET_1", "pqpa": "pqpa_example_NOT_A_REAL_SECRET"}
WALLETSHIELD_READ_ONLY_KEY, WALLETSHIELD_TESTNET_KEY = "ws_example_read_only_key", "ws_example_testnet_key"
