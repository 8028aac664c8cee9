"""Compares two topics."""
