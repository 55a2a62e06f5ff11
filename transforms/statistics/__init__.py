"""Mergeable statistics of accepted records."""
