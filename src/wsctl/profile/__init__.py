"""A profile is one account at one provider: its encrypted ("sealed") settings, keys, feed cursors and journal."""
