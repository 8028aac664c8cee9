"""Commands for the producer's build."""
