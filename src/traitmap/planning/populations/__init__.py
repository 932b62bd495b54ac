"""A population of users, and its sources: distributions, tables and stored fits."""
