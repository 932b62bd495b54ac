"""The soft Bellman recursion of one user, with its derivatives, for inverse RL."""
