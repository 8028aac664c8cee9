"""The table's rows, by subject."""

from tests.clauses.rows import constraints, embedded, event_types, keys, masks, schemas, stream

ROWS = [
    row
    for subject in (constraints, masks, schemas, keys, event_types, embedded, stream)
    for row in subject.ROWS
]
