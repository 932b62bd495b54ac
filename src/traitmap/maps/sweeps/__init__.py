"""Maps for several values of a setting, and the values at which the class changes."""
