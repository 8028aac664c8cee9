"""`cases.yaml`: example records beside a contract, each with the rules that it must break."""
