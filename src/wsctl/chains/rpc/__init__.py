"""Asking EVM and TRON nodes."""
