"""The relay against what a team would otherwise write. docs/measurements.md has the method."""
