"""Comparing the operator's own records, credits and orders, with the inbox."""
