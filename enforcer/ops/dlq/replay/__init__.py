"""Sends dead letters back through ingress."""
