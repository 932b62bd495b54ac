"""The decision service: a coach behind an HTTP API."""
