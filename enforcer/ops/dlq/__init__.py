"""Reading and replaying dead letters."""
