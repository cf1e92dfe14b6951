"""Totals, and comparing the inbox with the operator's own sheets."""
