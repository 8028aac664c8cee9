# cython: language_level=3
"""What one transaction has done for one contract. It counts only once it has committed."""

cimport cython
from libc.stdint cimport INT64_MAX

from enforcer.journal.events import Tally, Violated, Written

cdef enum:
    MINUTE_MS = 60_000
    MOST_MINUTES = 500  # beyond them, scattered timestamps would only swell the event


@cython.final
cdef class Counts:
    def __cinit__(self):
        self.oldest = INT64_MAX
        self.broken, self.examples, self.minutes, self.schemas = {}, {}, {}, ({}, {})

    @property
    def oldest_ms(self):
        return None if self.oldest == INT64_MAX else self.oldest

    cdef int arrived(self, Ruling ruling, int64_t time) except -1:
        """Counts a first arrival, not a replay, by its time and its writer schema."""
        self.oldest = min(self.oldest, time)
        if time // MINUTE_MS != self.minute:
            self.store_minute()
            self.minute = time // MINUTE_MS
        self.in_minute += 1
        if ruling.schema_id is not None and ruling.readable:
            if ruling.schema_id is not self.schema_id or ruling.listed != self.listed:
                self.store_schema()
                self.schema_id, self.listed = ruling.schema_id, ruling.listed
            self.in_schema += 1
        return 0

    cdef int store_minute(self) except -1:
        if self.in_minute:
            minute = <object>self.minute
            if len(self.minutes) >= MOST_MINUTES and minute not in self.minutes:
                minute = next(reversed(self.minutes))
            self.minutes[minute] = self.minutes.get(minute, 0) + self.in_minute
            self.in_minute = 0
        return 0

    cdef int store_schema(self) except -1:
        cdef dict by_id = self.schemas[self.listed]
        if self.in_schema:
            by_id[self.schema_id] = by_id.get(self.schema_id, 0) + self.in_schema
            self.in_schema = 0
        return 0

    cdef int violated(self, Ruling ruling, int partition, int64_t offset, int64_t time) except -1:
        """Counts each rule once per record, however many of its items broke it."""
        cdef list counted = []
        for violation in ruling.violations:
            action = "warn" if violation.action == "warn" else "quarantine"
            kind = (violation.rule, action)
            if kind in counted:
                continue
            counted.append(kind)
            self.broken[kind] = self.broken.get(kind, 0) + 1
            if kind not in self.examples:
                self.examples[kind] = Violated(
                    rule=violation.rule,
                    action=action,
                    count=0,
                    path=violation.path,
                    expected=violation.expected,
                    observed=violation.observed,
                    partition=partition,
                    offset=offset,
                    timestamp=time,
                )
        return 0

    def tally(self, pipeline):
        self.store_minute()
        self.store_schema()
        spec = pipeline.contract.spec
        violations = [
            example.model_copy(update={"count": self.broken[kind]})
            for kind, example in self.examples.items()
        ]
        schemas = [
            Written(schema_id=str(schema_id), listed=listed, count=count)
            for listed in (True, False)
            for schema_id, count in self.schemas[listed].items()
        ]
        return Tally(
            contract=pipeline.name,
            version=str(spec.version),
            owner=spec.owner,
            observed=pipeline.observing,
            forwarded=self.forwarded,
            quarantined=self.quarantined,
            held=self.held,
            warned=self.warned,
            replayed=self.replayed,
            minutes=self.minutes,
            violations=tuple(violations),
            schemas=tuple(schemas),
        )
