"""Judges the records in files."""
