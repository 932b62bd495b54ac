"""Simulated studies and Gymnasium environments in which to evaluate a coaching strategy."""
