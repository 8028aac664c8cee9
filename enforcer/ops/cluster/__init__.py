"""What several commands need to know about a cluster."""
