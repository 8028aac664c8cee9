"""How names, times and users' text are shown to people."""
