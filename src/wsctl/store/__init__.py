"""Connections and migrations, for SQLite and PostgreSQL."""
