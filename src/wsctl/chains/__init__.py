"""Checking deposits on their chains, and scanning those for payments that nobody announced."""
