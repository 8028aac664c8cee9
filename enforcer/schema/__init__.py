"""The format-neutral model of a schema: types, units and paths."""
