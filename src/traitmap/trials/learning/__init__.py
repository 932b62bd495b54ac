"""Select features and fit a tabular model, by the default or the published method."""
