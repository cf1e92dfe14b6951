"""What a node says: one small interface, its two kinds, and the pure judging of a claim against a receipt."""
