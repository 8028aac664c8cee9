"""From evidence to breaches."""
