"""`key.order: strict`: a key's records wait behind its dead letter, and leave in their order."""
