"""What one version of a contract does with its records."""
