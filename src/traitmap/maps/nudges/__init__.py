"""The changes of traits or parameters that lead a user or a population to a behavior."""
