"""The stream rules that remember: `unique` and `transitions`."""
