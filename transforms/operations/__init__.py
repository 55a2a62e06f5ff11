"""Recipes: how accepted records become training rows."""
