"""A stand-in for WalletShield."""
