"""Saved HTTP requests: reading them, and saying why one does not verify."""
