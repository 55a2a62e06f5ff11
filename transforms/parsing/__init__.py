"""Serialized records to validated Arrow batches."""
