"""Compose several worlds into one: as alternatives, or in sequence."""
