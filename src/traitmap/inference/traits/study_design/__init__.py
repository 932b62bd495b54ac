"""Select the tasks of a study, and their number, before anyone takes part."""
