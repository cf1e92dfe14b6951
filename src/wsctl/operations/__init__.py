"""Jobs that take a provider and a profile."""
