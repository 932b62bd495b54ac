"""The state store, its file format and its exported logs. Nothing here makes a decision."""
