"""Masked values that a record repeats outside their field: in its key, headers or other fields."""
