"""What the clauses `headers` and `type_header` mean."""
