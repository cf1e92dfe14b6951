"""What needs no provider and no inbox: verifying captures, replaying them, and making up events."""
