# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator"
"""What one transaction has done for one contract. It counts only once it has committed."""

from typing import Any, Literal

import cython

from enforcer.journal.events import Tally, Violated, Written
from enforcer.judge.verdict import Ruling
from enforcer.relay.pipeline.pipeline import Pipeline

MINUTE_MS = 60_000
MOST_MINUTES = 500  # beyond them, scattered timestamps would only swell the event


@cython.final
@cython.cclass
class Counts:
    forwarded = cython.declare(cython.longlong, visibility="public")
    quarantined = cython.declare(cython.longlong, visibility="public")
    warned = cython.declare(cython.longlong, visibility="public")
    replayed = cython.declare(cython.longlong, visibility="public")
    oldest_ms = cython.declare(object, visibility="readonly")
    # By a rule and its action: how many records broke it, and the first that did.
    broken = cython.declare(dict, visibility="readonly")
    examples = cython.declare(dict, visibility="readonly")
    _minutes: dict[int, int]
    _schemas: dict[tuple[object, bool], int]

    def __init__(self) -> None:
        self.forwarded = self.quarantined = self.warned = self.replayed = 0
        self.oldest_ms = None
        self.broken, self.examples, self._minutes, self._schemas = {}, {}, {}, {}

    def arrived(self, ruling: Ruling, record_time: int, records: int) -> None:
        """Counts first arrivals, not replays, by their time and their writer schema."""
        if self.oldest_ms is None or record_time < self.oldest_ms:
            self.oldest_ms = record_time
        minute = record_time // MINUTE_MS
        if len(self._minutes) >= MOST_MINUTES and minute not in self._minutes:
            minute = next(reversed(self._minutes))
        self._minutes[minute] = self._minutes.get(minute, 0) + records
        if (schema_id := ruling.schema_id) is not None and ruling.readable:
            schema = (schema_id, ruling.listed)
            self._schemas[schema] = self._schemas.get(schema, 0) + records

    def violated(self, ruling: Ruling, partition: int, offset: int, record_time: int) -> None:
        """Counts each rule once per record, however many of its items broke it."""
        counted: list[Any] = []
        for violation in ruling.violations:
            action: Literal["warn", "quarantine"]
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
                    timestamp=record_time,
                )

    def tally(self, pipeline: Pipeline) -> Tally:
        spec = pipeline.contract.spec
        return Tally(
            contract=pipeline.name,
            version=str(spec.version),
            owner=spec.owner,
            observed=pipeline.observing,
            forwarded=self.forwarded,
            quarantined=self.quarantined,
            warned=self.warned,
            replayed=self.replayed,
            minutes=self._minutes,
            violations=tuple(
                example.model_copy(update={"count": self.broken[kind]})
                for kind, example in self.examples.items()
            ),
            schemas=tuple(
                Written(schema_id=str(schema_id), listed=listed, count=count)
                for (schema_id, listed), count in self._schemas.items()
            ),
        )
