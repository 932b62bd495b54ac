"""Train, score and apply a neural model of users."""
