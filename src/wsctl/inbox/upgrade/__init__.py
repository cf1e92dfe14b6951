"""Carrying an earlier release's data into today's tables, within the migration's transaction and in flat memory."""
