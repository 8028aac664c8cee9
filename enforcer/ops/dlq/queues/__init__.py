"""The dead letters of keys that wait under `key.order: strict`, and their release."""
