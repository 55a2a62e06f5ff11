"""Flat columns, the rules that they must meet, and the verdict on each row."""
