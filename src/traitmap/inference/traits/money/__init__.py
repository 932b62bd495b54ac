"""Discounting, from choices between a sooner and a later amount of money."""
