"""One account at one provider: its sealed settings, keys, cursors and journal."""
