"""The ways into the inbox other than a webhook: sync, import and upgrade. Pruning is the way out."""
