"""Assistants for the two-level menu, and their comparison."""
