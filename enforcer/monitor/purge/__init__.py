"""Deletes from our own topics the values that were written before their field was marked `pii`.

It goes by what the topics hold, and not by when a mark came. So it also finds aborted records,
and what a replica on an older version goes on writing, and it can start over after any crash.
"""
