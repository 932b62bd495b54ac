"""The state store in SQLite or PostgreSQL. It needs the `server` extra."""
