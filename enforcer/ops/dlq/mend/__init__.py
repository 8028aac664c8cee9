"""Rewrites a dead letter in a contract's present schema, with the changes that `--set` asks for."""
