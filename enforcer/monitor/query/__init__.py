"""The ledger's read side."""
