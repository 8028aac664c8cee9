"""Judges a record's bytes, in the same way for every format.

A *reader* checks that the bytes are valid in its format, and lists the values that matter on a
*tape*. The *walker* then goes over the tape along a *plan*, which says what to check, capture or
mask at each place. Readers know nothing of contracts, and the walker knows nothing of formats.
docs/architecture.md has the theory.
"""
