"""A stand-in for WaaS."""
