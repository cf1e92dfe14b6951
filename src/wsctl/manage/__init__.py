"""Changing things at a provider: endpoints, deliveries and subscriptions."""
