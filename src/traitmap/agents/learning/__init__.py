"""Agents whose choices change with their own experience."""
