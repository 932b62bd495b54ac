"""The hierarchical model of a population, and the computation of its posterior."""
