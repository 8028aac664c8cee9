"""Rewrites a dead letter as `--set` asks: in place, or else in the contract's present schema."""
