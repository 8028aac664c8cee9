"""The process around the relay and the monitor: HTTP, signals and workers."""
