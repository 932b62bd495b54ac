"""Train a network: data preparation, the optimization loop and its checkpoints."""
