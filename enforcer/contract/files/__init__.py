"""Finding, reading and editing a contract's files."""
