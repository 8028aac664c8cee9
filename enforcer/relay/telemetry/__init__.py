"""What the relay tells the monitor and Prometheus."""
