"""Inverse reinforcement learning: the rewards that explain a behavior log."""
