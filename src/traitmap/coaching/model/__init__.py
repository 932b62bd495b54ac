"""The decision model: posteriors and the choice of an intervention. It stores no records."""
