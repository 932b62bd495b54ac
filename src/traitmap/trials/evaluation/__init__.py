"""Estimate treatment effects, and evaluate a fitted model and its policy."""
