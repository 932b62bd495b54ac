"""The solver's compiled core. Each operation acts on a block of users at once, one per lane."""
