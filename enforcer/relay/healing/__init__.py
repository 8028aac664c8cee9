"""Keeps the relay exactly once on brokers that skip transaction markers.

1. Each committed offset names the spans of output that its transaction wrote (`spans`).
2. Whatever one of our transactional ids has left open is aborted under that id (`sweeper`).
3. A recovering partition waits until nothing is open on its outputs. Records of its spans that
   turn out to be aborted are then written again, with its offset and new spans (`audit`).

The spans stay until step 3 commits, so a crash at any point only repeats the steps.
"""
