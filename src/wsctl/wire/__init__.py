"""Talking HTTP to providers, chains and the app alike: deadlines, proxies, size limits and retries."""
