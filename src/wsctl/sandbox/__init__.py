"""Stand-in providers on a local HTTP server."""
