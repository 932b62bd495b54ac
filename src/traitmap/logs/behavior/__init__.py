"""`BehaviorLog`, and its readers for tables with a row per step or per trial."""
