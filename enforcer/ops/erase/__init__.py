"""`enforcer erase`: removes what it can of one person, and reports every copy that remains."""
