"""Users with known traits: their behavior under interventions, for the model and its evaluation."""
