"""Judges a record by the clauses `headers` and `type_header`."""
