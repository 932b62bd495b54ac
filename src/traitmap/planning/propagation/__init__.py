"""Exact distributions over a planner's episodes: choices by belief, outcomes by ability."""
