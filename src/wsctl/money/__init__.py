"""What may be credited. Nothing here touches a store, a network or a clock. Start reading at `rules.py`."""
