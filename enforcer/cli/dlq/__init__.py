"""The `enforcer dlq` commands."""
