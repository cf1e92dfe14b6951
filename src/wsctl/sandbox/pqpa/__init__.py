"""A stand-in for PQPA."""
