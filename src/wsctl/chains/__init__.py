"""Clients for EVM and TRON nodes behind one interface, and the pure code that judges a claim."""
