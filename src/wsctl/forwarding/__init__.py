"""Sending the inbox's messages to the operator's app."""
