"""What the operator has said, and transfers are decided by: assets, addresses and settings."""
