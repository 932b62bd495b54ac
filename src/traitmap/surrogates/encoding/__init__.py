"""Convert states, actions and parameters to the arrays and batches that networks read."""
