"""The active monitor: its election, and its work while it leads."""
