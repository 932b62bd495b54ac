"""The schemas and writers of stored worlds. Their readers are in `sources`."""
