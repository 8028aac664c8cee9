"""Which version of each contract is in service."""
