"""Profiles as a TOML file: `profile apply` and `profile dump`."""
