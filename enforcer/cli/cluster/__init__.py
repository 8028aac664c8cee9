"""Commands that release to a cluster or examine it."""
