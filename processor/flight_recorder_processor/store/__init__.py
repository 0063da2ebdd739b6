"""Where a log is kept: one set of tables and queries, over SQLite or PostgreSQL."""
