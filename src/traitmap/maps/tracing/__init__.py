"""Locate the changes of behavior in a space of users, by adaptive scans along lines."""
